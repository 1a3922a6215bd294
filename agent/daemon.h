/* The daemon: windows on the wall clock, handed to delivery until a signal comes. */
#pragma once

#include "agent/recorder.h"

/* Logs its own errors, and returns the exit status. */
int daemon_run(const struct config *config, const struct targets *targets, struct stats *stats);
