/* Matching names as people type them: in either case, with '_' for '-', and with slips. */
#pragma once

#include "base/compiler.h"

bool spelling_equal(const char *a, const char *b);
/*
 * The index of the name in the NULL-terminated @names that @word was likely meant to be, or -1.
 * Unless @strict, that includes a name that it is part of, or that is part of it.
 */
int spelling_nearest(const char *word, const char *const *names, bool strict);
