/* The command line of `smolder push`: its files, its range of time, and the daemon's settings. */
#pragma once

#include "config/commands.h"

struct push_flags {
	bool wants_help;
	struct strings paths;
	char *since, *until;
	uint64_t since_ns, until_ns; /* 0 and UINT64_MAX where unset */
	struct labels given_labels;  /* those of config.labels that flags gave */
	struct config config;
};

extern const struct setting push_options[];
extern const size_t nr_push_options;

/* @argv starts with the command's name. Call push_flags_fini() whether or not this succeeds. */
MUST_CHECK int push_flags_parse(struct push_flags *flags, char **argv, char **envp,
				struct error *err);
void push_flags_fini(struct push_flags *flags);

static inline void cleanup_push_flags(struct push_flags *flags)
{
	push_flags_fini(flags);
}
