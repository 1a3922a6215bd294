/* How long the processes that a selection matches lived, added up over processes and windows. */
#pragma once

#include "report/selection.h"

struct process_life {
	double alive_ns, samples;
};

/* All zeroes is an empty one. */
struct process_time {
	struct map numbers; /* by a hash of the process: its index plus one */
	VEC(struct process_life) lives;
	bool is_unknown; /* a window that matched has no lives */
};

/* @common is the labels of the window that @profile is of. */
void process_time_add(struct process_time *time, const struct selection *selection,
		      const struct labels *common, const struct profile *profile);
/* Without the processes that were all but idle, such as a server's master. 0 if it is unknown. */
uint64_t process_time_ns(const struct process_time *time);
void process_time_fini(struct process_time *time);
