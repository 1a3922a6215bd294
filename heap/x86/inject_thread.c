#include "heap/x86/inject_thread.h"

#include <elf.h>
#include <linux/rseq.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "bpf/arch.h"
#include "heap/x86/inject_frame.h"

/* The kernel's own codes, which only a tracer sees. */
#define ERESTARTSYS 512
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define NO_SYSCALL UINT64_MAX
#define SYSCALL_SIZE 2
#define MOV_TO_EAX 0xb8
#define DIRECTION_FLAG UINT64_C(0x400)
#define MAX_XSTATE_BYTES 32768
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

static int64_t syscall_error(const struct user_regs_struct *regs)
{
	return (int64_t)regs->orig_rax < 0 ? 0 : -(int64_t)regs->rax;
}

bool inject_thread_was_waiting(const struct inject_thread *thread)
{
	int64_t code = syscall_error(&thread->regs);

	return code == ERESTARTSYS || code == ERESTARTNOHAND || code == ERESTART_RESTARTBLOCK;
}

int inject_thread_stop(struct inject_thread *thread, const struct inject_process *process,
		       pid_t tid, struct error *err)
{
	*thread = (struct inject_thread){ .process = process, .tid = tid };
	if (!trace(thread, PTRACE_SEIZE, 0, (void *)PTRACE_O_TRACESYSGOOD) ||
	    !trace(thread, PTRACE_INTERRUPT, 0, NULL))
		return error_set(err, -errno, "trace thread %d", tid);

	int status = wait_for_stop(thread, clock_mono_ns() + PATIENCE_NS, err);

	if (status < 0)
		return status;
	if (!trace(thread, PTRACE_GETREGS, 0, &thread->regs))
		return lost(err);
	/* epoll_wait and a few others fail at any stop. Now they do only if a handler runs. */
	if (syscall_error(&thread->regs) == EINTR && thread->regs.orig_rax != SYS_close) {
		thread->regs.rax = (uint64_t)-ERESTARTNOHAND;
		if (!trace(thread, PTRACE_SETREGS, 0, &thread->regs))
			return lost(err);
	}
	if (status >> 8 != (PTRACE_EVENT_STOP << 8 | SIGTRAP))
		return error_msg(err, -EAGAIN, "was taking a signal");
	return 0;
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
	       thread->regs.rip - section.start_ip < section.post_commit_offset;
}

/* rt_sigreturn restarts nothing, and forgets how much of a sleep was left. So make the call anew.
 */
static struct user_regs_struct regs_for_sigreturn(const struct inject_thread *thread)
{
	struct user_regs_struct regs = thread->regs;
	uint8_t before[5];

	if (!inject_thread_was_waiting(thread) && syscall_error(&regs) != ERESTARTNOINTR)
		return regs;
	regs.rip -= SYSCALL_SIZE;
	regs.rax = regs.orig_rax;
	/* After an earlier stop, only the code still says which call it was. */
	if (regs.rax == SYS_restart_syscall &&
	    inject_process_read(thread->process, regs.rip - sizeof(before), before,
				sizeof(before)) &&
	    before[0] == MOV_TO_EAX && !before[3] && !before[4])
		regs.rax = before[1] | before[2] << 8;
	return regs;
}

static struct user_regs_struct regs_for_call(const struct inject_thread *thread,
					     struct inject_call call)
{
	struct user_regs_struct regs = thread->regs;

	regs.rip = call.function;
	regs.rdi = call.args[0];
	regs.rsi = call.args[1];
	regs.rdx = call.args[2];
	regs.rsp = thread->frame;
	regs.rax = 0;
	regs.orig_rax = NO_SYSCALL; /* neither restart one, nor make the one that it is entering */
	regs.eflags &= ~DIRECTION_FLAG;
	return regs;
}

static uint64_t errno_addr(const struct inject_thread *thread)
{
	return thread->regs.fs_base + thread->process->libc.errno_offset;
}

int inject_thread_defer(struct inject_thread *thread, struct inject_call call, struct error *err)
{
	struct user_regs_struct regs = regs_for_call(thread, call);
	uint64_t sp = thread->frame;

	if (!inject_frame_push(thread->process, &sp, &regs, thread->blocked | ~FAULTS,
			       thread->xstate_addr))
		return error_set(err, -EFAULT, "write to its stack");
	thread->frame = sp;
	return 0;
}

int inject_thread_borrow(struct inject_thread *thread, const void *data, size_t size,
			 uint64_t *data_addr, struct error *err)
{
	const struct inject_process *process = thread->process;

	vec_reserve(&thread->xstate, MAX_XSTATE_BYTES);

	struct iovec xstate = { thread->xstate.items, MAX_XSTATE_BYTES };

	if (!trace(thread, PTRACE_GETREGSET, NT_X86_XSTATE, &xstate) ||
	    !trace(thread, PTRACE_GETSIGMASK, sizeof(thread->blocked), &thread->blocked) ||
	    !inject_process_read(process, errno_addr(thread), &thread->saved_errno, sizeof(int)))
		return lost(err);
	thread->xstate.len = xstate.iov_len;

	struct user_regs_struct regs = regs_for_sigreturn(thread);
	uint64_t sp = regs.rsp - ARCH_RED_ZONE;
	int swapped_errno;

	/* swab() will put errno back: unlike memcpy(), it is a plain function in every glibc. */
	swab(&thread->saved_errno, &swapped_errno, sizeof(int));

	bool written = inject_frame_push_data(process, &sp, &swapped_errno, sizeof(int));
	struct inject_call restore = { process->libc.swab,
				       { sp, errno_addr(thread), sizeof(int) } };

	written = written && inject_frame_push_data(process, &sp, data, size);
	*data_addr = sp;
	written = written && inject_frame_push_xstate(process, &sp, &thread->xstate);
	thread->xstate_addr = sp;
	if (!written || !inject_frame_push(process, &sp, &regs, thread->blocked, sp))
		return error_set(err, -EFAULT, "write to its stack");
	thread->frame = sp;
	return inject_thread_defer(thread, restore, err);
}

int inject_thread_call(struct inject_thread *thread, struct inject_call call, struct error *err)
{
	struct user_regs_struct regs = regs_for_call(thread, call);
	uint64_t blocked = thread->blocked | ~FAULTS, deadline_ns = clock_mono_ns() + PATIENCE_NS;

	/* In this order: only the frame would unblock them. */
	if (!trace(thread, PTRACE_SETREGS, 0, &regs))
		return lost(err);
	thread->borrowed = true;
	if (!trace(thread, PTRACE_SETSIGMASK, sizeof(blocked), &blocked))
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
		    info.stack_pointer == thread->frame + sizeof(uint64_t))
			return 0;
	}
}

/*
 * Better than the frame can: the thread goes back to a stop like the one that it was taken from,
 * where the kernel resumes a sleep with the time that is left, or fails it if a handler is to run.
 */
static void restore(struct inject_thread *thread)
{
	const struct inject_process *process = thread->process;
	struct user_regs_struct parked =
		regs_for_call(thread, (struct inject_call){ process->libc.sigreturn });
	struct iovec xstate = { thread->xstate.items, thread->xstate.len };
	struct error err;

	parked.rsp += sizeof(uint64_t);
	if (!trace(thread, PTRACE_SETREGS, 0, &parked) || !trace(thread, PTRACE_INTERRUPT, 0, NULL))
		return;

	int status = resume(thread, PTRACE_CONT, clock_mono_ns() + PATIENCE_NS, &err);

	/* The registers come last, so that until then the frames still hold. */
	if (status >> 16 == PTRACE_EVENT_STOP &&
	    inject_process_write(process, errno_addr(thread), &thread->saved_errno, sizeof(int)) &&
	    trace(thread, PTRACE_SETREGSET, NT_X86_XSTATE, &xstate) &&
	    trace(thread, PTRACE_SETSIGMASK, sizeof(thread->blocked), &thread->blocked))
		trace(thread, PTRACE_SETREGS, 0, &thread->regs);
}

void cleanup_inject_thread(struct inject_thread *thread)
{
	if (thread->stopped && thread->borrowed)
		restore(thread);
	if (thread->stopped)
		trace(thread, PTRACE_DETACH, 0, (void *)(uintptr_t)thread->signal);
	vec_fini(&thread->xstate);
	*thread = (struct inject_thread){};
}
