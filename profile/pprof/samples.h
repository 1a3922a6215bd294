/*
 * The samples of a pprof file, straight to and from its bytes. They are most of it, and as a tree
 * of messages they would take twenty times the room.
 */
#pragma once

#include "base/error.h"
#include "base/reader.h"
#include "profile/profile.h"

/* From a file's ids to a profile's. A file's usually count from 1, but may be anything. */
struct pprof_id_table {
	uint32_t *small;
	size_t nr_small;
	struct map large;
};

struct pprof_ids {
	const uint32_t *strings;
	size_t nr_strings;
	const struct pprof_id_table *locations;
};

void pprof_id_table_init(struct pprof_id_table *table, size_t count);
void pprof_id_table_put(struct pprof_id_table *table, uint64_t id, uint32_t ours);
void pprof_id_table_fini(struct pprof_id_table *table);

/* 0 for none. */
static inline uint32_t pprof_id_table_get(const struct pprof_id_table *table, uint64_t id)
{
	return id < table->nr_small ? table->small[id] : (uint32_t)map_get_num(&table->large, id);
}

/* Adds the samples among the fields of @file, which are known to be whole. */
MUST_CHECK int pprof_samples_read(struct reader file, const struct pprof_ids *ids,
				  struct profile *profile, struct error *err);
/* Appends one field for each sample. */
void pprof_samples_write(const struct profile *profile, struct bytes *out);
