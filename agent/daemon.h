/* The daemon: windows on the wall clock, handed to delivery until a signal comes. */
#pragma once

#include "agent/recorder.h"

/* Logs its own errors, and returns the exit status. SIGHUP updates @config, from @argv again. */
int daemon_run(struct config *config, char **argv, const struct targets *targets,
	       struct stats *stats);
