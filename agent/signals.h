/* The signals that the loop takes through a descriptor. */
#pragma once

#include "config/config.h"

struct signal_seen {
	int number;	    /* 0 if none came */
	bool from_terminal; /* so the whole foreground process group got it */
};

/*
 * Returns the descriptor. From here on it has SIGINT, SIGTERM and SIGHUP, and SIGCHLD if there is a
 * command. Call it before the process has threads.
 */
MUST_CHECK int signals_open(const struct config *config, struct error *err);
struct signal_seen signals_read(int fd);
