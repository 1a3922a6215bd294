/*
 * A bpftrace map or a dtrace aggregation may be printed several times in one file. If the script
 * clears it in between, the printings add up. If not, each includes those before it. The file does
 * not say which, so we go by the counts: only clearing makes a count fall or a printing shorter.
 */
#pragma once

#include "profile/profile.h"

struct printed_key {
	size_t sample;
	uint32_t printing; /* the last one that had the key */
	int64_t value, value_before;
};

struct printings {
	struct interner ids; /* of the keys' hashes */
	VEC(struct printed_key) keys;
	uint32_t current; /* counts from 0 */
	size_t nr_entries, nr_entries_before;
	int64_t last_value;
	bool has_repeats, was_cleared;
};

/*
 * Notes that an entry's @value was added to @sample. @key_hash is of its keys as they were printed.
 * Entries are printed in rising order, so a fall starts a printing, as one that @follows_gap does.
 */
void printings_add(struct printings *printings, uint64_t key_hash, size_t sample, int64_t value,
		   bool follows_gap);
/* Takes out of @profile, which has one type, what was counted twice, and says so. */
void printings_settle(struct printings *printings, struct profile *profile, const char *name);
void printings_fini(struct printings *printings);

static inline void cleanup_printings(struct printings *printings)
{
	printings_fini(printings);
}
