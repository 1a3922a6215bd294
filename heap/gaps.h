/*
 * Estimates what a target allocated while it was not probed. Each pause is filled with the samples
 * of the phase before it, in proportion to the CPU time that the target used. A probed target runs
 * slower, so its pace is taken net of what the traps cost.
 */
#pragma once

#include "capture/window.h"

/* Counts that only rise. */
struct gaps_reading {
	uint64_t cpu_ns, cost_ns, calls;
};

struct gaps_phase {
	uint32_t id;
	struct gaps_reading start, latest;
	struct gaps_reading probed; /* when its probes were known to be in place */
	struct gaps_reading mark;   /* the latest when its rows were last added to */
	bool paused, over;	    /* its probes have gone; the next phase has begun */
	double own_pace_ns; /* CPU time a call, if it was long enough to tell alone; else 0 */
	double filled_calls;
	VEC(struct window_row) rows;
};

/* All zeroes is an empty one. */
struct gaps {
	VEC(struct gaps_phase) phases;
	/* Of recent short phases. A running thread's clock moves only at each tick. */
	double net_cpu_ns, cost_ns, calls;
};

void gaps_fini(struct gaps *gaps);
/* Phase @id begins. 0 is one that is fully probed, and needs nothing. */
void gaps_begin(struct gaps *gaps, uint32_t id, struct gaps_reading reading);
void gaps_probes_are_on(struct gaps *gaps, struct gaps_reading reading);
void gaps_pause(struct gaps *gaps, struct gaps_reading reading);
void gaps_update(struct gaps *gaps, struct gaps_reading reading);
/* Whether the traps cost so much more than the target's own work that its pace is a guess. */
bool gaps_are_rough(const struct gaps *gaps);
/* Adds rows to @window for the pauses so far. Its first @nr_rows are the ones that were sampled. */
void gaps_fill(struct gaps *gaps, struct window *window, size_t nr_rows);
