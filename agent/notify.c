#include "agent/notify.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/health.h"
#include "base/log.h"
#include "base/text.h"

/* So that a message may be lost, and the next late. */
#define FEEDS_PER_TIMEOUT 3

static uint64_t number_from_env(const char *name)
{
	return strtoull(getenv(name) ?: "", NULL, 10);
}

void notify_init(struct notify *notify)
{
	const char *path = getenv("NOTIFY_SOCKET") ?: "";
	uint64_t timeout_us = number_from_env("WATCHDOG_USEC");
	uint64_t watched = number_from_env("WATCHDOG_PID");
	size_t len = strlen(path);

	*notify = (struct notify){ .address.sun_family = AF_UNIX, .due_ns = UINT64_MAX };
	if (!len)
		return;
	if (!strchr("/@", *path) || len >= sizeof(notify->address.sun_path)) {
		log_warn("ignoring NOTIFY_SOCKET, which names no Unix socket: %.200s", path);
		return;
	}
	memcpy(notify->address.sun_path, path, len);
	if (*path == '@')
		notify->address.sun_path[0] = '\0';
	notify->address_len = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len);
	if (timeout_us && timeout_us < INT64_MAX / NS_PER_US &&
	    (!watched || watched == (uint64_t)getpid())) {
		notify->feed_every_ns = timeout_us * NS_PER_US / FEEDS_PER_TIMEOUT;
		notify->due_ns = 0;
	}
}

static void send_message(const struct notify *notify, const char *message)
{
	if (!notify->address_len)
		return;

	AUTO(fd) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || sendto(fd, message, strlen(message), MSG_NOSIGNAL,
			     (const struct sockaddr *)&notify->address, notify->address_len) < 0)
		log_warn("cannot notify systemd: %s", strerror(errno));
}

void notify_ready(const struct notify *notify, const char *status)
{
	char escaped[1024];
	AUTO(free)
	char *message =
		xasprintf("READY=1\nSTATUS=%s", text_escape(escaped, sizeof(escaped), status));

	send_message(notify, message);
}

void notify_reloading(const struct notify *notify)
{
	AUTO(free)
	char *message =
		xasprintf("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_mono_ns() / NS_PER_US);

	send_message(notify, message);
}

void notify_stopping(const struct notify *notify)
{
	send_message(notify, "STOPPING=1");
}

void notify_feed(struct notify *notify, uint64_t now_ns)
{
	if (now_ns < notify->due_ns)
		return;

	char status[1024] = "STATUS=";
	bool is_broken = !health_check(status + strlen(status), sizeof(status) - strlen(status));

	if (is_broken != notify->told_broken)
		send_message(notify, is_broken ? status : "STATUS=profiling");
	if (!is_broken)
		send_message(notify, "WATCHDOG=1");
	notify->told_broken = is_broken;
	notify->due_ns = now_ns + notify->feed_every_ns;
}
