/* Whose turn it is to be probed, on a whole host: those whose memory grows fastest. */
#pragma once

#include <sys/types.h>

#include "base/map.h"
#include "base/vec.h"

#define TURNS_PLACES 4

struct turns_size {
	pid_t pid;
	uint64_t bytes;
};

struct turns_sizes {
	struct turns_size *items;
	size_t len, cap;
};

/* All zeroes is a fresh one. */
struct turns {
	struct map sizes; /* by pid, plus one, at the last look */
	struct {
		pid_t pid; /* 0 for a free place */
		uint64_t until_ns;
	} places[TURNS_PLACES];
};

void turns_fini(struct turns *turns);
/* Every process's private resident memory. It belongs on a worker. */
void turns_read_sizes(struct turns_sizes *sizes);
/* Gives each place that is free, or whose turn is over, to the fastest grower that has none. */
void turns_update(struct turns *turns, const struct turns_sizes *sizes, uint64_t now_ns);
bool turns_has_place(const struct turns *turns, pid_t pid);
