/*
 * Closing uprobes' links, many at once. The kernel takes a link's breakpoints out at once, and then
 * waits for a grace period or several.
 */
#pragma once

#include "base/workers.h"

struct closers {
	struct workers *workers;
	size_t nr_busy;
};

MUST_CHECK int closers_init(struct closers *closers, struct error *err);
void closers_fini(struct closers *closers); /* does not wait */
/* Takes over @link. */
void closers_add(struct closers *closers, int link);
void closers_wait(struct closers *closers);
