/*
 * The keeper: a small child process that holds the only descriptors of governed probes, so that
 * they come off on time whatever becomes of the agent. It closes a phase's links when BPF says that
 * the budget is spent, and all of them when the agent goes or is stuck.
 *
 * The keeper can be stopped, frozen or starved too. So while it holds anything, it has to keep
 * putting off a timer by which the kernel would kill it, and so close its links.
 */
#pragma once

#include "base/clock.h"
#include "capture/bpf/programs.h"

#define KEEPER_CHECK_NS NS_PER_SEC

struct keeper;

/* Borrows @maps. */
MUST_CHECK int keeper_new(const struct heap_maps *maps, struct keeper **out, struct error *err);
/* Has it close every link and exit. A worker may still use @keeper, so it is never freed. */
void keeper_stop(struct keeper *keeper); /* accepts NULL */

/* Gives it copies of @links under @id, which is never 0. Any thread may call this. */
MUST_CHECK int keeper_hold(struct keeper *keeper, uint64_t id, uint32_t phase,
			   const struct uprobe_links *links, struct error *err);
void keeper_drop(struct keeper *keeper, uint64_t id);
/*
 * True if it has died since the last call, and all links with it. Another has then been started.
 * Call it every KEEPER_CHECK_NS while it holds any, or it takes the agent to be stuck.
 */
bool keeper_has_died(struct keeper *keeper, uint64_t now_ns);
