#include "capture/perf_event.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int perf_open_with(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
	attr->size = sizeof(*attr);

	long fd = syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : (int)fd;
}

int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu)
{
	return perf_open_with(attr, pid, cpu, 0);
}

int perf_open_failed(int code, int cpu, struct error *err)
{
	(void)error_set(err, code, "open a perf event on CPU %d", cpu);
	if (code == -EACCES || code == -EPERM)
		return error_remedy(err,
				    "run as root: above 2, kernel.perf_event_paranoid asks for "
				    "CAP_SYS_ADMIN");
	if (code == -EMFILE)
		return error_remedy(err, "raise the hard limit on open files");
	return error_remedy(err, "use a kernel with CONFIG_PERF_EVENTS, and let seccomp allow "
				 "perf_event_open");
}

int perf_open_on_cpu(struct perf_event_attr *attr, int cpu, int *fd, struct error *err)
{
	int result = perf_open(attr, -1, cpu);

	*fd = MAX(result, -1);
	return result >= 0 || result == -ENODEV ? 0 : perf_open_failed(result, cpu, err);
}
