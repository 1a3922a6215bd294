/* The inside of `struct processes`, for the files that implement processes.h. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "process/processes.h"

struct processes {
	struct processes_options options;
	struct map latest; /* pid to process; each owns the one before it */
	uint64_t trusted_from_ns, nr_dropped_mappings;
	size_t nr_started;	      /* since ended ones were last dropped */
	size_t most_mappings;	      /* for one process: see mapping_shares.c */
	VEC(struct job *) long_lists; /* of mappings, waiting to be read: see loading.c */
	bool reads_long_list;
};

static inline void processes_notify(struct processes *processes, struct process *process,
				    enum process_change change)
{
	processes->options.changed(processes->options.ctx, process, change);
}

/* processes.c */

/* Ends @process at @time_ns, and goes on with an image of its pid about which nothing is known. */
void processes_lose_track(struct processes *processes, struct process *process, uint64_t time_ns,
			  bool gone);
/* Gives @process a space of its own to change, in place of a shared one. */
void process_unshare_space(struct process *process);
/* One of its mappings had no room. */
void process_note_lack(struct process *process);

/* mapping_shares.c */

/* Divides the room for mappings anew among the processes that have many. */
void processes_share_mappings(struct processes *processes);

/* moved_code.c */

/* Starts finding out whether anonymous @mapping is a copy of a file's code. */
void processes_check_origin(struct processes *processes, const struct process *process,
			    struct mapping *mapping);
