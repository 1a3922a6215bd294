#include "heap/inject/thread.h"

#include <elf.h>
#include <linux/rseq.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "bpf/abi/arch.h"
#include "heap/inject/arch.h"

#define STACK_ALIGN UINT64_C(64) /* the most that any saved state needs */
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define PATIENCE_NS (5 * NS_PER_SEC)
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
/* To block one of these would turn a fault that the program handles into its death. */
#define FAULTS                                                                                \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

static bool trace(const struct inject_thread *thread, int request, uintptr_t addr, const void *data)
{
	return syscall(SYS_ptrace, request, thread->tid, addr, data) >= 0;
}

size_t inject_thread_get(const struct inject_thread *thread, int set, void *out, size_t size)
{
	struct iovec regs = { out, size };

	return trace(thread, PTRACE_GETREGSET, (uintptr_t)set, &regs) ? regs.iov_len : 0;
}

bool inject_thread_set(const struct inject_thread *thread, int set, const void *data, size_t size)
{
	return trace(thread, PTRACE_SETREGSET, (uintptr_t)set,
		     &(struct iovec){ (void *)data, size });
}

bool inject_thread_push(const struct inject_thread *thread, uint64_t *sp, const void *data,
			size_t size)
{
	*sp = (*sp - size) & -STACK_ALIGN;
	return inject_process_write(thread->process, *sp, data, size);
}

static int lost(struct error *err)
{
	return error_set(err, -errno, "control its thread");
}

/* Returns the status of the next stop. */
static int wait_for_stop(struct inject_thread *thread, uint64_t deadline_ns, struct error *err)
{
	sigset_t child;
	int status;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, NULL);
	thread->stopped = false;
	for (pid_t got; (got = waitpid(thread->tid, &status, __WALL | WNOHANG)) <= 0;) {
		struct timespec pause = timespec_from_ns(10 * NS_PER_MS);

		if (got < 0)
			return error_msg(err, -ESRCH, "it has exited");
		if (clock_mono_ns() >= deadline_ns)
			return error_msg(err, -ETIMEDOUT,
					 "thread %d did not answer in time, and is left to finish "
					 "by itself; try again",
					 thread->tid);
		sigtimedwait(&child, NULL, &pause);
	}
	if (!WIFSTOPPED(status))
		return error_msg(err, -ESRCH, "it has exited");
	thread->stopped = true;
	thread->signal = status >> 16 || WSTOPSIG(status) == SYSCALL_STOP ? 0 : WSTOPSIG(status);
	return status;
}

static int resume(struct inject_thread *thread, int request, uint64_t deadline_ns,
		  struct error *err)
{
	if (!trace(thread, request, 0, (void *)(uintptr_t)thread->signal))
		return lost(err);
	return wait_for_stop(thread, deadline_ns, err);
}

int inject_thread_stop(struct inject_thread *thread, const struct inject_process *process,
		       pid_t tid, const struct inject_syscall *before, struct error *err)
{
	*thread = (struct inject_thread){ .process = process, .tid = tid };
	if (!trace(thread, PTRACE_SEIZE, 0, (void *)PTRACE_O_TRACESYSGOOD) ||
	    !trace(thread, PTRACE_INTERRUPT, 0, NULL))
		return error_set(err, -errno, "trace thread %d", tid);

	int status = wait_for_stop(thread, clock_mono_ns() + PATIENCE_NS, err);

	if (status < 0)
		return status;
	if (!inject_arch_examine(thread, before))
		return lost(err);
	if (status >> 8 != (PTRACE_EVENT_STOP << 8 | SIGTRAP))
		return error_msg(err, -EAGAIN, "was taking a signal");
	return 0;
}

/*
 * The stop at the entry to the restarted call comes ahead of any seccomp filter. To let go there
 * would interrupt the call once more, so the thread is brought to a stop like its first.
 */
void inject_thread_avoid_restart(struct inject_thread *thread)
{
	uint64_t deadline_ns = clock_mono_ns() + PATIENCE_NS;
	struct error err;

	if (thread->call.number >= 0 && !thread->signal &&
	    resume(thread, PTRACE_SYSCALL, deadline_ns, &err) >> 8 == SYSCALL_STOP &&
	    inject_arch_rewind(thread) && trace(thread, PTRACE_INTERRUPT, 0, NULL))
		resume(thread, PTRACE_CONT, deadline_ns, &err);
}

bool inject_thread_is_in_rseq(const struct inject_thread *thread)
{
	struct __ptrace_rseq_configuration area = {};
	struct rseq_cs section;
	uint64_t addr;

	return trace(thread, PTRACE_GET_RSEQ_CONFIGURATION, sizeof(area), &area) &&
	       area.rseq_abi_pointer &&
	       inject_process_read(thread->process,
				   area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs), &addr,
				   sizeof(addr)) &&
	       addr && inject_process_read(thread->process, addr, &section, sizeof(section)) &&
	       thread->pc - section.start_ip < section.post_commit_offset;
}

static uint64_t errno_addr(const struct inject_thread *thread)
{
	return thread->pointer + thread->process->libc.errno_offset;
}

int inject_thread_defer(struct inject_thread *thread, struct inject_call call, struct error *err)
{
	uint64_t sp = thread->frame;

	if (!inject_arch_push_call(thread, &sp, call, thread->blocked | ~FAULTS))
		return error_set(err, -EFAULT, "write to its stack");
	thread->frame = sp;
	return 0;
}

int inject_thread_borrow(struct inject_thread *thread, const void *data, size_t size,
			 uint64_t *data_addr, struct error *err)
{
	const struct inject_process *process = thread->process;

	if (!trace(thread, PTRACE_GETSIGMASK, sizeof(thread->blocked), &thread->blocked) ||
	    !inject_process_read(process, errno_addr(thread), &thread->saved_errno, sizeof(int)))
		return lost(err);

	uint64_t sp = thread->sp - ARCH_RED_ZONE;
	int swapped_errno;

	/* swab() will put errno back: unlike memcpy(), it is a plain function in every glibc. */
	swab(&thread->saved_errno, &swapped_errno, sizeof(int));

	bool written = inject_thread_push(thread, &sp, &swapped_errno, sizeof(int));
	struct inject_call restore = { process->libc.swab,
				       { sp, errno_addr(thread), sizeof(int) } };

	written = written && inject_thread_push(thread, &sp, data, size);
	*data_addr = sp;
	if (!written || !inject_arch_push_return(thread, &sp))
		return error_set(err, -EFAULT, "write to its stack");
	thread->frame = sp;
	return inject_thread_defer(thread, restore, err);
}

int inject_thread_call(struct inject_thread *thread, struct inject_call call, struct error *err)
{
	uint64_t blocked = thread->blocked | ~FAULTS, deadline_ns = clock_mono_ns() + PATIENCE_NS;

	/* In this order: only the frame would unblock them. */
	thread->borrowed = true;
	if (!inject_arch_start_call(thread, call) ||
	    !trace(thread, PTRACE_SETSIGMASK, sizeof(blocked), &blocked))
		return lost(err);

	/* These stops, unlike a breakpoint's, leave no signal behind when the tracer dies. */
	for (;;) {
		struct __ptrace_syscall_info info;

		if (resume(thread, PTRACE_SYSCALL, deadline_ns, err) < 0)
			return error_code(err);
		if (!trace(thread, PTRACE_GET_SYSCALL_INFO, sizeof(info), &info))
			return lost(err);
		if (info.op == PTRACE_SYSCALL_INFO_EXIT)
			thread->syscall_result = info.exit.rval;
		if (info.op == PTRACE_SYSCALL_INFO_ENTRY && info.entry.nr == SYS_rt_sigreturn &&
		    info.stack_pointer == inject_arch_returned_sp(thread))
			return 0;
	}
}

/*
 * Better than the frame can: the thread goes back to a stop like the one that it was taken from. On
 * x86-64 the kernel there resumes a sleep with the time that is left, or fails it if a handler is
 * to run.
 */
static void restore(struct inject_thread *thread)
{
	const struct inject_process *process = thread->process;
	struct error err;

	if (!inject_arch_park(thread) || !trace(thread, PTRACE_INTERRUPT, 0, NULL))
		return;

	int status = resume(thread, PTRACE_CONT, clock_mono_ns() + PATIENCE_NS, &err);

	/* The registers come last, so that until then the frames still hold. */
	if (status >> 16 == PTRACE_EVENT_STOP &&
	    inject_process_write(process, errno_addr(thread), &thread->saved_errno, sizeof(int)) &&
	    inject_arch_restore_vectors(thread) &&
	    trace(thread, PTRACE_SETSIGMASK, sizeof(thread->blocked), &thread->blocked))
		inject_thread_set(thread, NT_PRSTATUS, &thread->regs, sizeof(thread->regs));
}

void cleanup_inject_thread(struct inject_thread *thread)
{
	if (thread->stopped && thread->borrowed)
		restore(thread);
	if (thread->stopped)
		trace(thread, PTRACE_DETACH, 0, (void *)(uintptr_t)thread->signal);
	vec_fini(&thread->vectors);
	*thread = (struct inject_thread){};
}
