/* The words that --help, the manual and the packaged files share. The caller frees each. */
#pragma once

#include "config/commands.h"

/* "doctor [--pid PID] [FLAG]..." */
MUST_CHECK char *help_synopsis(const struct command_row *command);
/* "-o, --output FILE" */
MUST_CHECK char *help_flag(const struct setting *setting);
/* The --help of a subcommand. */
void help_print_command(const struct command_row *command, FILE *out);
/* Its meaning, choices and default. */
MUST_CHECK char *help_text(const struct setting *setting);
