/*
 * The samples of a pprof file, straight to and from its bytes. They are most of it, and as a tree
 * of messages they would take twenty times the room.
 */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* From a file's ids to a profile's. */
struct pprof_ids {
	const uint32_t *strings;
	size_t nr_strings;
	const struct map *locations;
};

/* Appends to @out every field of the file but its samples. */
MUST_CHECK int pprof_samples_strip(const void *data, size_t len, struct bytes *out,
				   struct error *err);
/* Adds the samples of a file that pprof_samples_strip() has accepted. */
MUST_CHECK int pprof_samples_read(const void *data, size_t len, const struct pprof_ids *ids,
				  struct profile *profile, struct error *err);
/* Appends one field for each sample. */
void pprof_samples_write(const struct profile *profile, struct bytes *out);
