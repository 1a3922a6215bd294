#include "config/commands.h"

#define SETTINGS settings, &nr_settings

const struct command_row commands[] = {
	{ NULL, "--oneshot [FLAG]... [-- COMMAND...]", "take one profile", SETTINGS },
	{ NULL, "[FLAG]...", "profile continuously", SETTINGS },
	{ "check-config", "[FILE] [FLAG]...", "show the settings in effect", SETTINGS },
	{ "doctor", "[--pid PID] [FLAG]...", "find what spoils profiles", SETTINGS },
	{ "copy-heap-library", "DIR", "copy the heap library there" },
};

const size_t nr_commands = ARRAY_SIZE(commands);
