/* Reading the settings again while the daemon runs. */
#pragma once

#include "config/config.h"

/*
 * Moves into @running the values in @fresh that can change while it runs, and logs the names of
 * any others that differ. @fresh is then fit only to be freed.
 */
void reload_adopt(struct config *running, struct config *fresh);
