/* The inside of struct programs, for the two files that size and load the maps. */
#pragma once

#include "capture/bpf/programs.h"

struct programs_view {
	void *at;
	size_t size;
};

struct programs {
	struct programs_options options;
	struct programs_bpf *bpf;
	struct programs_bpf *late_bpf; /* the programs that walk stacks, if they came later */
	int late_cpu_fd, late_heap_fd; /* these outlast it */
	struct bpf_link *on_oom_kill, *on_signal;
	int types_fd; /* the kernel's, until the last program is loaded */
	uint64_t *scope_pids;
	struct sample_maps samples;
	struct walk_maps walk;
	struct heap_maps heap;
	VEC(struct programs_view) views; /* to unmap */
};
