/* Labels that hold for a whole profile, such as the configured ones. All zeroes is no labels. */
#pragma once

#include "base/vec.h"

struct label {
	char *key, *value;
};

struct labels {
	struct label *items;
	size_t len, cap;
};

/* Copies both strings. Replaces the value if @key is already there. */
void labels_set(struct labels *labels, const char *key, const char *value);
/* Sets each label of @from, which may be NULL. */
void labels_set_all(struct labels *labels, const struct labels *from);
/* NULL if @key is absent. */
const char *labels_get(const struct labels *labels, const char *key);
void labels_fini(struct labels *labels);

static inline void cleanup_labels(struct labels *labels)
{
	labels_fini(labels);
}
