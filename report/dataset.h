/* What a command has read: one merged profile for each set of sample types. */
#pragma once

#include "profile/frames.h"
#include "profile/import/input.h"

/* A numeric label: the sample's slot, counted from 1. It is there only if slots were asked for. */
#define DATASET_SLOT_LABEL "smolder::slot"
#define DATASET_MAX_SLOTS 120 /* of a store; each file has its own */

/* One step of a timeline. Times are Unix times. */
struct time_slot {
	uint64_t start_ns, end_ns;
	uint64_t covered_ns; /* how much of it has data */
};

/* An event on a timeline. */
struct time_mark {
	uint64_t time_ns;
	bool is_incident; /* or else a new version */
	char *text;
};

struct time_marks {
	struct time_mark *items;
	size_t len, cap;
};

/* All zeroes is an empty one. */
struct dataset {
	struct profile_list profiles;
	/* In no particular order. Within each, snapshots are their owners' last. */
	VEC(struct time_slot) slots;
	struct time_marks marks;
	char *idle_note;	/* how much idle waiting was left out; NULL for none */
	bool of_windows;	/* for merger_owner_keys() */
	uint64_t covered_ns;	/* the inputs' durations together; 0 if any is unknown */
	struct frame_view view; /* it owns the pattern */
	/* By kind: see process_time_ns(). It is 0 unless a side of a diff has labels. */
	uint64_t process_ns[NR_PROFILE_KINDS + 1];
	VEC(int64_t) unfiltered; /* each type's total in each profile, if stacks were filtered */
};

/* One sample type of one of a dataset's profiles, and the frames to show it by. */
struct measure {
	const struct profile *profile;
	size_t index;
	struct frame_view view;
};

static inline const char *measure_name(struct measure m)
{
	return profile_string(m.profile, m.profile->types.items[m.index].type);
}

static inline const char *measure_unit(struct measure m)
{
	return profile_string(m.profile, m.profile->types.items[m.index].unit);
}

static inline uint64_t dataset_process_ns(const struct dataset *dataset, struct measure m)
{
	return dataset->process_ns[m.profile->kind];
}

/* @name is a sample type, one of our kinds or a bpftrace map; or NULL for the usual one. */
MUST_CHECK int dataset_find(const struct dataset *dataset, const char *name, struct measure *out,
			    struct error *err);
/* NULL if @sample, of one of the dataset's profiles, has no slot. */
const struct time_slot *dataset_slot_of(const struct dataset *dataset,
					const struct profile *profile,
					const struct profile_sample *sample);
/* Call it before leaving stacks out. */
void dataset_note_totals(struct dataset *dataset);
/* With the stacks that were left out. */
int64_t dataset_whole_total(const struct dataset *dataset, struct measure measure);
void dataset_fini(struct dataset *dataset);
void cleanup_time_marks(struct time_marks *marks);

static inline void cleanup_dataset(struct dataset *dataset)
{
	dataset_fini(dataset);
}
