/* Fetches debug files from the debuginfod servers that DEBUGINFOD_URLS names. */
#pragma once

#include "base/error.h"

#define DOWNLOAD_LIMIT_MS 300000

bool download_is_enabled(void);
/* How the variables that downloads obey begin, as helper_launch() takes them. */
const char *const *download_variables(void);
/*
 * Returns a descriptor of a file that has no name, or -ENOENT if no server has it. The caller must
 * have one thread. The work is done by a child with no privileges, in a folder within @cache_fd
 * that one download uses at a time.
 */
MUST_CHECK int download_debug_file(int cache_fd, const char *build_id, struct error *err);
