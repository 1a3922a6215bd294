#include "heap/inject/syscall.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/alloc.h"

struct inject_syscall inject_syscall_of(const struct inject_process *process, pid_t tid)
{
	AUTO(free) char *text = inject_process_thread_file(process, tid, "syscall");
	struct inject_syscall call = { -1 };
	char *at = text;

	/* "running", "-1 ..." outside any call, or the call's number, arguments, sp and pc. */
	if (!text || *text == 'r' || *text == '-')
		return call;
	call.number = strtol(at, &at, 10);
	for (size_t i = 0; i < ARRAY_SIZE(call.args); i++)
		call.args[i] = strtoull(at, &at, 16);
	call.sp = strtoull(at, &at, 16);
	call.pc = strtoull(at, &at, 16);
	return call;
}

enum inject_cost inject_syscall_cost(const struct inject_syscall *call)
{
	switch (call->number) {
	case -1:
		return INJECT_COST_DELAY;
#ifdef SYS_poll /* the newer architectures have only their successors */
	case SYS_poll:
	case SYS_select:
	case SYS_pause:
#endif
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
	case SYS_futex:
	case SYS_ppoll:
	case SYS_pselect6:
	case SYS_rt_sigsuspend:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_read:
	case SYS_readv:
	case SYS_accept:
	case SYS_accept4:
		return INJECT_COST_NONE;
#ifdef SYS_epoll_wait
	case SYS_epoll_wait:
#endif
	case SYS_epoll_pwait:
		return (int)call->args[3] < 0 ? INJECT_COST_NONE : INJECT_COST_TIMEOUT;
	case SYS_epoll_pwait2:
	case SYS_rt_sigtimedwait:
		return INJECT_COST_TIMEOUT;
	case SYS_recvfrom:
		return call->args[3] & MSG_WAITALL ? INJECT_COST_HARM : INJECT_COST_TIMEOUT;
	case SYS_recvmsg:
		return call->args[2] & MSG_WAITALL ? INJECT_COST_HARM : INJECT_COST_TIMEOUT;
	default:
		return INJECT_COST_HARM;
	}
}
