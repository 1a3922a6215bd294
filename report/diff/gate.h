/* --fail-above: whether any function grew too much, and which ones explain it. */
#pragma once

#include "report/diff/diff.h"

/*
 * The limit is @share of the total before. Adds the table of culprits, and says if there are any.
 */
bool gate_check(const struct diff *diff, double share, struct sheet *sheet);
