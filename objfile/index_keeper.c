#include "objfile/index_keeper.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/health.h"
#include "base/log.h"

/* Ticks are counted rather than seconds, since we may have been stopped along with the helper. */
#define MAX_SILENT_TICKS 5
#define MAX_FAILURES 5

static struct health health = { "the indexing process" };

static int poll_for_input(const struct index_keeper *keeper, int fd, struct error *err)
{
	if (epoll_ctl(keeper->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN }) < 0)
		return error_set(err, -errno, "set up epoll");
	return 0;
}

static void stop_helper(struct index_keeper *keeper)
{
	epoll_ctl(keeper->epoll_fd, EPOLL_CTL_DEL, keeper->helper.socket, NULL);
	index_helper_stop(&keeper->helper);
}

static int start_helper(struct index_keeper *keeper, struct error *err)
{
	keeper->silent_ticks = 0;
	if (index_helper_start(&keeper->helper, &keeper->setup, err) == 0 &&
	    poll_for_input(keeper, keeper->helper.socket, err) == 0)
		return 0;
	stop_helper(keeper);
	return error_code(err);
}

int index_keeper_init(struct index_keeper *keeper, struct index_worker_setup setup, int epoll_fd,
		      struct error *err)
{
	*keeper = (struct index_keeper){
		.helper.socket = -1,
		.setup = setup,
		.epoll_fd = epoll_fd,
		.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
	};
	if (keeper->timer_fd < 0)
		return error_set(err, -errno, "create a timer");
	return poll_for_input(keeper, keeper->timer_fd, err) ?: start_helper(keeper, err);
}

void index_keeper_fini(struct index_keeper *keeper)
{
	stop_helper(keeper);
	cleanup_fd(&keeper->timer_fd);
	cleanup_fd(&keeper->setup.cache.dir_fd);
	free((char *)keeper->setup.debug_dirs);
	health_recover(&health);
}

static void note_failure(struct index_keeper *keeper, const char *why)
{
	stop_helper(keeper);
	if (++keeper->failures < MAX_FAILURES)
		log_warn("the indexing process is being started again: %s", why);
	else
		health_fail(&health, "%s, time after time, so new programs get no names", why);
}

static void note_success(struct index_keeper *keeper)
{
	keeper->silent_ticks = keeper->failures = 0;
	health_recover(&health);
}

bool index_keeper_receive(struct index_keeper *keeper, struct index_reply *reply,
			  struct index_fds *fds)
{
	if (keeper->helper.socket < 0)
		return false;

	int code = index_reply_receive(keeper->helper.socket, reply, fds);

	if (code == -EPIPE)
		note_failure(keeper, "it died");
	if (code < 0)
		return false;
	note_success(keeper);
	return true;
}

bool index_keeper_mend(struct index_keeper *keeper)
{
	uint64_t ticks;
	bool ticked = read(keeper->timer_fd, &ticks, sizeof(ticks)) > 0;
	struct error err;

	if (ticked && keeper->helper.socket >= 0 && !keeper->awaits_replies)
		note_success(keeper);
	else if (ticked && keeper->helper.socket >= 0 && ++keeper->silent_ticks >= MAX_SILENT_TICKS)
		note_failure(keeper, "it does not answer");
	/* The first is replaced at once, and the rest once a tick. */
	if (keeper->helper.socket >= 0 || (!ticked && keeper->failures > 1))
		return false;
	if (start_helper(keeper, &err) < 0) {
		note_failure(keeper, err.text);
		return false;
	}
	keeper->restarts++;
	return true;
}

void index_keeper_expect(struct index_keeper *keeper, bool awaits_replies)
{
	bool ticks = awaits_replies || keeper->failures;
	struct timespec period = { .tv_sec = ticks };

	keeper->awaits_replies = awaits_replies;
	if (ticks == keeper->is_ticking)
		return;
	keeper->is_ticking = ticks;
	keeper->silent_ticks = 0;
	timerfd_settime(keeper->timer_fd, 0, &(struct itimerspec){ period, period }, NULL);
}
