#include "agent/targets.h"

#include <poll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "process/procfs.h"

/* Where there is no pidfd to poll, as on RHEL 8, this is how often we look for an exit. */
#define EXIT_CHECK_NS (200 * NS_PER_MS)

static int start_exit_timer(struct error *err)
{
	struct timespec period = timespec_from_ns(EXIT_CHECK_NS);
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

	if (fd < 0)
		return error_set(err, -errno, "create a timer");
	timerfd_settime(fd, 0, &(struct itimerspec){ period, period }, NULL);
	return fd;
}

static int watch_pid(struct targets *targets, pid_t pid, struct error *err)
{
	long leader = procfs_status_field(pid, "Tgid");

	if (leader > 0 && leader != pid)
		return error_msg(err, -EINVAL, "--pid %d is a thread; give its process: --pid %ld",
				 pid, leader);

	struct watched_pid watched = { pid, (int)syscall(SYS_pidfd_open, pid, 0) };

	if (leader < 0 && watched.fd < 0)
		return error_msg(err, -ESRCH,
				 "--pid %d: no such process; look the id up with ps or pgrep", pid);
	watched.fd_is_timer = watched.fd < 0;
	if (watched.fd_is_timer && (watched.fd = start_exit_timer(err)) < 0)
		return error_code(err);
	vec_push(&targets->pids, watched);
	return 0;
}

int targets_init(struct targets *targets, const struct config *config, struct error *err)
{
	vec_for_each(pid, &config->pids)
		if (watch_pid(targets, *pid, err) < 0)
			return error_code(err);
	vec_for_each(name, &config->cgroups) {
		struct cgroup_dir dir = {};

		if (cgroup_dir_init(&dir, *name, err) < 0)
			return error_wrap(err, "--cgroup");
		vec_push(&targets->cgroups, dir);
	}
	return 0;
}

void targets_fini(struct targets *targets)
{
	vec_for_each(dir, &targets->cgroups)
		cgroup_dir_fini(dir);
	vec_for_each(watched, &targets->pids)
		close(watched->fd);
	vec_fini(&targets->cgroups);
	vec_fini(&targets->pids);
}

static bool has_exited(const struct watched_pid *watched)
{
	uint64_t ticks;

	if (poll(&(struct pollfd){ watched->fd, POLLIN }, 1, 0) == 0)
		return false;
	if (!watched->fd_is_timer || !procfs_is_alive(watched->pid))
		return true;
	return read(watched->fd, &ticks, sizeof(ticks)) < 0;
}

int targets_next_exit_fd(const struct targets *targets)
{
	vec_for_each(watched, &targets->pids)
		if (!has_exited(watched))
			return watched->fd;
	return -1;
}
