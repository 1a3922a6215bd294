/* `smolder top`: a live view of the daemon's store, or of a capture of its own. */
#pragma once

#include "config/config.h"

/* @argv starts with "top". Returns 0, or a negative errno. */
MUST_CHECK int top_run(char **argv, struct error *err);
