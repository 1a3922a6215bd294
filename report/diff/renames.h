/* Finds the functions of a diff that have a new name, or are in another file. */
#pragma once

#include "report/stacks.h"

/*
 * Sets stacks->renamed and each such frame's `was`, and returns whether there are any. @functions
 * is by frame.
 */
bool renames_find(struct stacks *stacks, const struct function_change *functions);
