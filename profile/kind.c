#include "profile/kind.h"

#include <string.h>

const struct profile_kind_info profile_kinds[NR_PROFILE_KINDS] = {
	[PROFILE_CPU] = {
		.name = "cpu",
		.pyroscope_name = "process_cpu",
		.types = { { "samples", "count" }, { "cpu", "nanoseconds" } },
		.period_type = { "cpu", "nanoseconds" },
		.nr_types = 2,
		.nr_flow_types = 2,
		.default_type = 1,
		.folded_type = 0,
	},
	[PROFILE_MEMORY] = {
		.name = "memory",
		.pyroscope_name = "memory",
		.types = { { "alloc_objects", "count" }, { "alloc_space", "bytes" },
			   { "inuse_objects", "count" }, { "inuse_space", "bytes" } },
		.period_type = { "space", "bytes" },
		.nr_types = 4,
		.nr_flow_types = 2,
		.default_type = 1,
		.folded_type = 1,
	},
	[PROFILE_FAULTS] = {
		.name = "faults",
		.pyroscope_name = "faults",
		.types = { { "faults", "count" } },
		.period_type = { "faults", "count" },
		.nr_types = 1,
		.nr_flow_types = 1,
	},
	[PROFILE_OFFCPU] = {
		.name = "offcpu",
		.pyroscope_name = "offcpu",
		.types = { { "contentions", "count" }, { "offcpu", "nanoseconds" } },
		.period_type = { "offcpu", "nanoseconds" },
		.nr_types = 2,
		.nr_flow_types = 2,
		.default_type = 1,
		.folded_type = 1,
	},
};

int profile_kind_find_type(enum profile_kind kind, const char *type)
{
	for (size_t i = 0; kind < NR_PROFILE_KINDS && i < profile_kinds[kind].nr_types; i++)
		if (strcmp(profile_kinds[kind].types[i].type, type) == 0)
			return (int)i;
	return -1;
}
