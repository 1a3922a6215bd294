/* Names the code that had no symbols when it was profiled, from debug files that are here now. */
#pragma once

#include "report/dataset.h"

/*
 * Looks in @debug_dirs, which are separated by colons, and asks debuginfod for the files that
 * matter. Replaces the profiles that it changes. A debug file that is of no use is logged.
 */
void late_names_add(struct dataset *dataset, const char *debug_dirs);
