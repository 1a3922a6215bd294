/*
 * Profiles made from other profiles. Every new profile here is normal: it has no sample whose
 * values are all zero and no entry that nothing uses, and its mappings keep their order. The
 * caller frees it.
 */
#pragma once

#include "base/error.h"
#include "profile/copier.h"

MUST_CHECK struct profile *profile_normalize(const struct profile *profile);
/* A copy with @edits. Unlike the others, it keeps samples of zero, which stand for empty heaps. */
MUST_CHECK struct profile *profile_edit(const struct profile *profile,
					const struct copier_edits *edits);
bool profile_is_normal(const struct profile *profile);
/*
 * Without the labels that match the NULL-terminated list @keys. Samples that become equal are
 * merged.
 */
MUST_CHECK struct profile *profile_drop_labels(const struct profile *profile,
					       const char *const *keys);
/* The same, and without those that each sample lists in PROFILE_LABEL_LOCAL. */
MUST_CHECK struct profile *profile_drop_local_labels(const struct profile *profile,
						     const char *const *keys);
/* Only the @count samples from index @first. */
MUST_CHECK struct profile *profile_slice(const struct profile *profile, size_t first, size_t count);
/*
 * Adds every value of @from to @into, whose time span grows to cover both. That suits snapshot
 * types only if the two describe different processes. Fails if their sample types differ.
 */
MUST_CHECK int profile_merge(struct profile *into, const struct profile *from, struct error *err);

/* Its two steps that merger.h shares. A heap's profile may be with or without its snapshots. */
MUST_CHECK int profile_check_compatible(const struct profile *a, const struct profile *b,
					struct error *err);
void profile_extend_span(struct profile *into, const struct profile *from);

struct profile_part {
	char *value; /* of the label; "" for samples without it */
	struct profile *profile;
};

struct profile_parts {
	struct profile_part *items;
	size_t len, cap;
};

/*
 * Appends to @out one profile for each value of the label @key, without the labels in
 * @drop_keys, which is NULL or a NULL-terminated list.
 */
void profile_split(const struct profile *profile, const char *key, const char *const *drop_keys,
		   struct profile_parts *out);
/*
 * Appends to @out one profile, with a NULL value, for each number below @count. @numbers has one
 * for each sample.
 */
void profile_split_by_number(const struct profile *profile, const uint32_t *numbers, size_t count,
			     const char *const *drop_keys, struct profile_parts *out);
void profile_parts_fini(struct profile_parts *parts);

static inline void cleanup_profile_parts(struct profile_parts *parts)
{
	profile_parts_fini(parts);
}
