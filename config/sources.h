/* Where settings come from. Each source gives assignments, whose values are not yet parsed. */
#pragma once

#include "config/commands.h"

struct assignment {
	const struct setting *setting;
	char *value;
	struct config_origin origin;
};

struct assignments {
	struct assignment *items;
	size_t len, cap;
};

/* Also sets the action and the command of @config. */
MUST_CHECK int sources_read_flags(char **argv, struct config *config, struct assignments *out,
				  struct error *err);
/* One flag of @command. Leaves *@at on the last argument that it used. */
MUST_CHECK int sources_read_flag(const struct command_row *command, char ***at,
				 struct assignments *out, struct error *err);
MUST_CHECK int sources_read_env(char **envp, struct assignments *out, struct error *err);
void sources_read_credentials(char **envp, struct assignments *out);
MUST_CHECK int sources_read_file(const char *path, struct assignments *out, struct error *err);

static inline void cleanup_assignments(struct assignments *assignments)
{
	vec_for_each(assignment, assignments)
		free(assignment->value);
	vec_fini(assignments);
}
