/* Preloaded by with-cpus: a perf event for a CPU that this machine lacks opens on CPU 0. */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NR_ARGS 6

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
long syscall(long number, ...)
{
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	long arg[NR_ARGS];
	va_list list;

	va_start(list, number);
	for (int i = 0; i < NR_ARGS; i++)
		arg[i] = va_arg(list, long);
	va_end(list);

	long result = real(number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);

	if (number == SYS_perf_event_open && result < 0 && errno == EINVAL && (int)arg[2] > 0)
		return real(number, arg[0], arg[1], 0, arg[3], arg[4]);
	return result;
}
