/* --oneshot: one capture, to files or a server. */
#pragma once

#include "agent/recorder.h"

/* Logs its own errors, and returns the exit status. */
int oneshot_run(const struct config *config, const struct targets *targets, struct stats *stats);
