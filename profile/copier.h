/*
 * Copies samples from one profile to another, with whatever they refer to, changing them if asked.
 */
#pragma once

#include "profile/labels.h"
#include "profile/profile.h"

/* All zeroes changes nothing. */
struct copier_edits {
	const char *const *drop_keys; /* shell patterns, with a NULL at the end */
	const struct labels *renames; /* from each key to its value; after the dropping */
	const struct labels *added;   /* these replace a sample's own */
	const char *number_key;	      /* of one more label */
	int64_t number;
	bool drops_local; /* the labels that a sample lists in PROFILE_LABEL_LOCAL, and that one */
	bool rebase;	  /* make addresses offsets in their files, so that processes share them */
	bool drops_build_ids;
	const char *(*rename_function)(void *ctx, const char *name);
	/*
	 * Writes up to @max lines of @to in place of the location's own, and says how many; or 0.
	 */
	size_t (*name_location)(void *ctx, const struct profile *from,
				const struct profile_location *location, struct profile *to,
				struct profile_line *lines, size_t max);
	void *ctx;
};

/* An array where most ids will be needed; else a hash map, so that a small part costs little. */
struct id_map {
	uint32_t *dense;
	struct map sparse;
};

struct copier {
	const struct profile *from;
	struct profile *to;
	struct copier_edits edits;
	struct id_map strings, mappings, functions, locations, label_sets;
	VEC(uint32_t) stack;
	VEC(struct profile_line) lines;
	VEC(struct profile_label) labels;
};

/* About @nr_samples will be copied. @edits may be NULL; what it points to is borrowed. */
void copier_init(struct copier *c, const struct profile *from, struct profile *to,
		 const struct copier_edits *edits, size_t nr_samples);
void copier_fini(struct copier *c);

/*
 * Finds the locations that earlier profiles brought to the same one, under the same edits, by a
 * keyed hash of their content in @known. That is one lookup for each, in place of five.
 */
void copier_copy_all_locations(struct copier *c, struct map *known, uint64_t key);
/* Gives the new, empty profile the other's kind, types, period and times. */
void copier_copy_header(struct copier *c);
void copier_copy_comments(struct copier *c);
/* Both of those, and the first mapping, which pprof takes for the main program's. */
void copier_copy_preamble(struct copier *c);
/* These return the new id. A mapping comes with its first location, unless it came before. */
uint32_t copier_copy_mapping(struct copier *c, uint32_t id);
uint32_t copier_copy_function(struct copier *c, uint32_t id);
uint32_t copier_copy_location(struct copier *c, uint32_t id);
/* The location with only @count of its lines, from index @first. */
uint32_t copier_copy_lines(struct copier *c, uint32_t id, size_t first, size_t count);
uint32_t copier_copy_labels(struct copier *c, const struct profile_sample *sample);
/* @values has one for each type of the new profile. Returns the sample's index there. */
size_t copier_copy_sample(struct copier *c, const struct profile_sample *sample,
			  const int64_t *values);

static inline void cleanup_copier(struct copier *c)
{
	copier_fini(c);
}
