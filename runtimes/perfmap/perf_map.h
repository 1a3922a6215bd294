/* perf's map files: a line for each piece of code, with its start and size in hex and its name. */
#pragma once

#include "base/reader.h"
#include "runtimes/perfmap/jit_table.h"

/* Adds the whole lines of @text, skipping malformed ones, and returns how many bytes they took. */
size_t perf_map_parse(struct reader text, struct jit_table *table);
