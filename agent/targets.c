#include "agent/targets.h"

#include <poll.h>
#include <sys/syscall.h>

#include "process/procfs.h"

static int open_pid(pid_t pid, struct error *err)
{
	long fd = syscall(SYS_pidfd_open, pid, 0);

	if (fd >= 0)
		return (int)fd;

	int code = -errno;
	long leader = procfs_status_field(pid, "Tgid");

	if (leader > 0 && leader != pid)
		return error_msg(err, -EINVAL, "--pid %d is a thread; give its process: --pid %ld",
				 pid, leader);
	if (leader > 0)
		return error_set(err, code, "open pid %d", pid);
	return error_msg(err, -ESRCH, "--pid %d: no such process; look the id up with ps or pgrep",
			 pid);
}

int targets_init(struct targets *targets, const struct config *config, struct error *err)
{
	vec_for_each(pid, &config->pids) {
		int fd = open_pid(*pid, err);

		if (fd < 0)
			return fd;
		vec_push(&targets->pidfds, fd);
	}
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
	vec_for_each(fd, &targets->pidfds)
		close(*fd);
	vec_fini(&targets->cgroups);
	vec_fini(&targets->pidfds);
}

int targets_next_exit_fd(const struct targets *targets)
{
	vec_for_each(fd, &targets->pidfds)
		if (poll(&(struct pollfd){ *fd, POLLIN }, 1, 0) == 0)
			return *fd;
	return -1;
}
