/*
 * Estimates what a target allocated while it was not probed, by filling each pause with the samples
 * of the phase before it. A target with time to spare keeps its pace under the probes, so its
 * pauses go by the wall clock. A busy one is slowed, so they go by its CPU time, net of what the
 * traps cost.
 */
#pragma once

#include "capture/window.h"

/* Counts that only rise. */
struct gaps_reading {
	uint64_t cpu_ns, cost_ns, calls, wall_ns;
};

/* What lies between two readings. */
struct gaps_work {
	double cpu_ns, cost_ns, calls, wall_ns;
};

struct gaps_phase {
	uint32_t id;
	struct gaps_reading start, latest;
	struct gaps_reading probed; /* when its probes were known to be in place */
	struct gaps_reading mark;   /* the latest when its rows were last added to */
	bool paused, over;	    /* its probes have gone; the next phase has begun */
	struct gaps_work own;	    /* its probed part, once it has paused */
	double filled_calls;
	VEC(struct window_row) rows;
};

/* All zeroes is an empty one. */
struct gaps {
	VEC(struct gaps_phase) phases;
	/* Of recent short phases. A running thread's clock moves only at each tick. */
	struct gaps_work recent;
	bool rough; /* the traps cost so much more than its own work that its pace is a guess */
};

void gaps_fini(struct gaps *gaps);
/* Phase @id begins. 0 is one that is fully probed, and needs nothing. */
void gaps_begin(struct gaps *gaps, uint32_t id, struct gaps_reading reading);
void gaps_probes_are_on(struct gaps *gaps, struct gaps_reading reading);
void gaps_pause(struct gaps *gaps, struct gaps_reading reading);
void gaps_update(struct gaps *gaps, struct gaps_reading reading);
/* Adds rows to @window for the pauses so far. Its first @nr_rows are the ones that were sampled. */
void gaps_fill(struct gaps *gaps, struct window *window, size_t nr_rows);
