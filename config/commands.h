/* The ways to run smolder. A row gives a line of --help, of the man page and of the completion. */
#pragma once

#include "config/settings.h"

struct command_row {
	const char *name; /* the subcommand; NULL for smolder by itself */
	const char *synopsis;
	const char *summary;
	const struct setting *options; /* NULL if it takes none */
	const size_t *nr_options;
	const char *details;	     /* for its own --help */
	const char *const *settings; /* the daemon's flags that its --help lists too; or NULL */
};

extern const struct command_row commands[];
extern const size_t nr_commands;

/* NULL unless @name is a subcommand. */
const struct command_row *commands_find(const char *name);

#define commands_for_each(it) \
	for (const struct command_row *it = commands; it < commands + nr_commands; it++)
