/* What the daemon gives up, and when. docs/reference/security.md says why it keeps the rest. */
#pragma once

#include "capture/bpf/programs.h"
#include "config/config.h"

/* Lifts the limit on locked memory if we may, so that perf's buffers need no CAP_IPC_LOCK. */
void privileges_lift_memlock(void);
/*
 * Forbids core dumps, joins the group smolder if there is one, and keeps only the capabilities
 * that @config needs on this kernel. Call it before there are threads or helpers.
 */
MUST_CHECK int privileges_confine(const struct config *config, struct error *err);
/* Drops what only loading needed. Call it before the threads that face the network start. */
MUST_CHECK int privileges_finish_loading(const struct programs *programs, struct error *err);
