/* The command that --oneshot runs. It keeps our streams, our signal dispositions and our limits. */
#pragma once

#include "agent/invoker.h"
#include "base/error.h"

struct command {
	const char *name;
	pid_t pid; /* 0 for none */
	int channel;
	bool held;
	bool exited;
	int status; /* as a shell gives it */
};

struct command_options {
	char **argv;
	const struct invoker *as; /* NULL to keep our own user */
	bool stdout_to_stderr;	  /* because its output would corrupt a profile on stdout */
	const char *heap_library; /* to preload, or NULL */
	uint64_t heap_sample_bytes;
};

/* Forks a child that waits for command_exec(). */
MUST_CHECK int command_fork(struct command *command, const struct command_options *options,
			    struct error *err);
/*
 * Lets the child become the command. With @hold, the command then stands still, with its libraries
 * mapped but none of its code run, until command_release(). On failure, the status is set.
 */
MUST_CHECK int command_exec(struct command *command, bool hold, struct error *err);
void command_release(struct command *command);
/* True once it has exited. Does not wait. */
bool command_reap(struct command *command);
/* Sends away a child that never got to run. */
void command_fini(struct command *command);
