/* What a uprobe costs on this machine, found by probing ourselves. It varies thirtyfold. */
#pragma once

#include "heap/uprobe/attachment.h"

struct trap_costs {
	uint32_t emulated_ns, stepped_ns; /* a plain probe, by its sort of instruction */
	uint32_t return_ns;		  /* what a return probe adds */
};

/*
 * Takes some milliseconds, so it belongs on a worker. @budget is one that is never spent.
 * The caller closes @links, whether or not this succeeds.
 */
MUST_CHECK int trap_costs_measure(const struct heap_maps *maps, uint16_t budget,
				  struct trap_costs *costs, struct uprobe_links *links,
				  struct error *err);
