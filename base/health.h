/*
 * The parts of this process that are broken in a way that they cannot mend, but a restart may.
 * While there is one, the daemon fails /healthz and stops feeding systemd's watchdog. Trouble that
 * a restart would not cure, such as a server's outage or a full disk, does not belong here. Any
 * thread may call these.
 */
#pragma once

#include "base/compiler.h"

/* Each part has one, in static storage: `static struct health health = { "the indexer" };` */
struct health {
	const char *part;

	/* Private. */
	struct health *next_broken;
	char reason[512];
};

/* Logs an error, unless the part was broken already. The latest reason stands. */
PRINTF_LIKE(2, 3) void health_fail(struct health *health, const char *fmt, ...);
/* Does nothing unless the part was broken. */
void health_recover(struct health *health);
/* If a part is broken, returns false with "<part> is broken: <reason>", escaped, in @out. */
bool health_check(char *out, size_t size);
