/*
 * Tells systemd how the daemon fares, as sd_notify(3) describes. Without systemd it does nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

struct notify {
	struct sockaddr_un address;
	socklen_t address_len; /* 0 if nobody listens */
	uint64_t feed_every_ns;
	uint64_t due_ns; /* when notify_feed() next has work; UINT64_MAX without a watchdog */
	bool told_broken;
};

/* From NOTIFY_SOCKET, WATCHDOG_USEC and WATCHDOG_PID. */
void notify_init(struct notify *notify);
/* Never blocks. Control characters in @status are escaped. */
void notify_ready(const struct notify *notify, const char *status);
void notify_reloading(const struct notify *notify);
void notify_stopping(const struct notify *notify);
/*
 * Feeds the watchdog if that is due and no part is broken (base/health.h). Only the loop may call
 * it, since that is what is watched.
 */
void notify_feed(struct notify *notify, uint64_t now_ns);
