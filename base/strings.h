/* A list of strings that owns them. All zeroes is an empty one. */
#pragma once

#include "base/vec.h"

struct strings {
	char **items;
	size_t len, cap;
};

void strings_add(struct strings *strings, const char *text); /* a copy */
void strings_add_all(struct strings *strings, const struct strings *from);
/* The caller frees it. */
MUST_CHECK char *strings_join(const struct strings *strings, const char *separator);
void strings_fini(struct strings *strings);

static inline void cleanup_strings(struct strings *strings)
{
	strings_fini(strings);
}
