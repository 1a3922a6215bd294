/* Labels that hold for a whole profile, such as the configured ones. All zeroes is no labels. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/* Pyroscope's limits. */
#define LABELS_MAX_KEY_BYTES 1024
#define LABELS_MAX_VALUE_BYTES 2048
#define LABELS_KEY_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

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
void labels_remove(struct labels *labels, const char *key);
void labels_sort(struct labels *labels); /* by key */
void labels_fini(struct labels *labels);

/* Whether a user may name a label @key. It may have dots, which not every protocol takes. */
MUST_CHECK int labels_check_key(const char *key, struct error *err);
/* @text, with '_' for what a key cannot hold. The caller frees it. */
MUST_CHECK char *labels_clean_key(const char *text);

static inline void cleanup_labels(struct labels *labels)
{
	labels_fini(labels);
}
