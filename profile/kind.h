/* The kinds of profile, and the sample types that each has. */
#pragma once

#include "base/compiler.h"

enum profile_kind {
	PROFILE_CPU,	/* samples, cpu */
	PROFILE_MEMORY, /* alloc_objects, alloc_space, inuse_objects, inuse_space */
	PROFILE_FAULTS, /* faults */
	PROFILE_OFFCPU, /* contentions, offcpu */
	NR_PROFILE_KINDS,
	PROFILE_OTHER = NR_PROFILE_KINDS, /* read from a file, with types that are not ours */
};

#define PROFILE_KIND_BIT(kind) (1U << (kind))
#define PROFILE_KIND_MAX_TYPES 4

struct profile_type_name {
	const char *type, *unit;
};

struct profile_kind_info {
	const char *name;	    /* in --profile and in file names */
	const char *pyroscope_name; /* the __name__ label */
	struct profile_type_name types[PROFILE_KIND_MAX_TYPES], period_type;
	size_t nr_types;
	size_t nr_flow_types; /* the first ones add up over time; the rest are snapshots */
	size_t default_type;  /* what viewers and the summary show */
	size_t folded_type;   /* what folded stacks count */
};

extern const struct profile_kind_info profile_kinds[NR_PROFILE_KINDS];

/* The index of the sample type named @type in profiles of @kind, or -1. */
int profile_kind_find_type(enum profile_kind kind, const char *type);
