/* Compares file paths by their last components, which is what two checkouts have in common. */
#pragma once

#include "base/interner.h"

/* The last @count components of @path, or all of it. */
const char *paths_tail(const char *path, size_t count);
/* How many whole components @a and @b share at their ends. */
size_t paths_common_tail(const char *a, const char *b);
/* An order in which paths that end alike are neighbours. */
int paths_compare_from_end(const char *a, const char *b);

/*
 * Finds the files that two sides of a diff have at different paths. @sides has, for each string of
 * @paths, a bit for each side that has it as a path. Returns, for each, the id of the one path that
 * stands for its file. The caller frees that.
 */
MUST_CHECK uint32_t *paths_match_sides(const struct interner *paths, const uint8_t *sides);
