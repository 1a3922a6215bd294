/*
 * The daemon that `smolder top` starts when it captures by itself. It has one-second windows in a
 * temporary store, and sends nothing. A supervisor process stops it and removes the store when top
 * exits, even if top is killed.
 */
#pragma once

#include "agent/oneshot/command.h"
#include "config/config.h"

#define PRIVATE_DAEMON_LOG_BYTES 1024

struct private_daemon {
	char *state_dir; /* NULL if there is none */
	pid_t supervisor;
	int lifeline_fd, log_fd;
	struct command command;
	bool has_command_started;
	char last_line[PRIVATE_DAEMON_LOG_BYTES]; /* of its log */
	char unfinished[PRIVATE_DAEMON_LOG_BYTES];
};

/* @flags are the user's, and @config is what they come to. Its command's output is discarded. */
MUST_CHECK int private_daemon_start(struct private_daemon *daemon, const struct config *config,
				    char **flags, struct error *err);
/* Reads its log, and runs the command once it samples. Fails if either has failed. */
MUST_CHECK int private_daemon_tend(struct private_daemon *daemon, struct error *err);
/* Ends the command too. Accepts all zeroes. */
void private_daemon_stop(struct private_daemon *daemon);

static inline void cleanup_private_daemon(struct private_daemon *daemon)
{
	private_daemon_stop(daemon);
}
