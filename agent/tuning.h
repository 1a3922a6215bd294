/* What the settings mean for the modules that record: their sources, sizes and patience. */
#pragma once

#include "config/config.h"
#include "heap/heap.h"

uint64_t tuning_period_ns(const struct config *config);
/* NULL to keep the caches in memory. */
const char *tuning_cache_dir(const struct config *config);
/* The sampling library to preload into the command, or NULL. The caller frees it. */
MUST_CHECK char *tuning_command_library(const struct config *config);
/* The caller fills in the pointers and the callbacks of these two. */
struct capture_options tuning_capture(const struct config *config);
struct heap_options tuning_heap(const struct config *config);
