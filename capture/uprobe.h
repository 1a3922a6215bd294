/* Attaching uprobes for one process. These calls can block, so the loop leaves them to workers. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"
#include "bpf/abi/heap.h"

/*
 * The values are enum bpf_attach_type's, which older headers lack. Session links would spare most
 * calls their return probe, but one process's link forces that probe on every other process that
 * has the breakpoint, where it kills a program that throws through it.
 */
enum uprobe_link_type {
	UPROBE_PERF_LINK = 0,	/* one for each probe */
	UPROBE_MULTI_LINK = 48, /* from Linux 6.6 */
};

#define UPROBE_MAX_SITES 384

struct uprobe_sites {
	uint64_t file_offs[UPROBE_MAX_SITES], cookies[UPROBE_MAX_SITES];
	/* The offset of a 16-bit count of probes in the file's data; or 0. */
	uint64_t counter_offs[UPROBE_MAX_SITES];
	uint32_t count;
};

/* Closing one takes as long as an RCU grace period, or several. */
struct uprobe_links {
	int *items;
	size_t len, cap;
};

struct uprobe_request {
	int program;
	enum uprobe_link_type link_type; /* as the program was loaded */
	bool on_return;
	pid_t pid; /* 0 for every process */
	int file_fd;
	const struct uprobe_sites *sites;
};

/* Does nothing if @file_off is there already, or if there is no room. */
void uprobe_sites_add(struct uprobe_sites *sites, uint64_t file_off, uint64_t cookie,
		      uint64_t counter_off);
/* False on kernels where a return probe can get a program killed by its own seccomp filter. */
bool uprobe_returns_are_safe(void);
/* The best that this kernel has, and that covers all threads of a process. */
enum uprobe_link_type uprobe_best_link_type(void);
/* Adds to @links what it attached, even if it then fails. */
MUST_CHECK int uprobe_attach(const struct uprobe_request *request, struct uprobe_links *links,
			     struct error *err);
