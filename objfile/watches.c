#include "objfile/watches.h"

#include <sys/inotify.h>

#include "base/cleanup.h"

#define MAX_EARLY 16384

void watches_init(struct watches *watches)
{
	*watches = (struct watches){ .fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
}

void watches_fini(struct watches *watches)
{
	cleanup_fd(&watches->fd);
	map_fini(&watches->users);
	map_fini(&watches->early);
}

static void take_event(struct watches *watches, const struct inotify_event *event)
{
	if (event->mask & IN_Q_OVERFLOW) {
		map_for_each(slot, &watches->users)
			inotify_rm_watch(watches->fd, (int)slot->key);
		map_fini(&watches->users);
		watches->overflowed = true;
		return;
	}
	map_remove(&watches->users, (uint64_t)event->wd);
	if (watches->early.len < MAX_EARLY)
		map_put_num(&watches->early, (uint64_t)event->wd, 1);
	else
		watches->overflowed = true;
}

void watches_update(struct watches *watches, bool reports_due)
{
	struct inotify_event events[64]; /* a watch on a file gives events with no name */

	for (ssize_t got;
	     watches->fd >= 0 && (got = read(watches->fd, events, sizeof(events))) > 0;) {
		for (size_t i = 0; i < (size_t)got / sizeof(events[0]); i++)
			take_event(watches, &events[i]);
	}
	if (!reports_due) {
		map_fini(&watches->early);
		watches->overflowed = false;
	}
}

void watches_hold(struct watches *watches, int watch)
{
	uint64_t key = (uint64_t)watch, users = map_get_num(&watches->users, key);

	if (!watch || map_get_num(&watches->early, key))
		return;
	if (users || !watches->overflowed)
		map_put_num(&watches->users, key, users + 1);
	else
		inotify_rm_watch(watches->fd, watch);
}

void watches_release(struct watches *watches, int watch)
{
	uint64_t key = (uint64_t)watch, users = map_get_num(&watches->users, key);

	if (users > 1) {
		map_put_num(&watches->users, key, users - 1);
	} else if (users) {
		map_remove(&watches->users, key);
		inotify_rm_watch(watches->fd, watch);
	}
}

bool watches_intact(const struct watches *watches, int watch)
{
	return map_get_num(&watches->users, (uint64_t)watch);
}
