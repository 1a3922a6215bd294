#include "heap/inject/arch.h"

#include <cpuid.h>
#include <elf.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/alloc.h"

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
#define USER_CS_64 0x33

/* Intel SDM volume 1, "XSAVE Area", and the kernel's uapi/asm/sigcontext.h and ucontext.h. */
#define XSAVE_SOFTWARE_OFFSET 464
#define XSAVE_HEADER_OFFSET 512
#define XSAVE_LEAST_SIZE 576
#define XSAVE_X87_AND_SSE 3
#define CPUID_XSAVE_LEAF 0xd
#define UC_XSTATE_AND_STRICT_SS 7

struct frame {
	uint64_t return_addr;
	uint64_t flags, link;
	stack_t alternate_stack;
	struct sigcontext context;
	uint64_t blocked;
	siginfo_t unused;
};

/* __errno_location() loads the offset from its GOT, and adds the thread pointer to it. */
static uint64_t find_errno_offset(const struct inject_process *process, uint64_t function)
{
	static const uint8_t load[] = { 0x48, 0x8b, 0x05 }; /* mov disp32(%rip), %rax */
	uint8_t code[24];
	int32_t displacement;
	int64_t offset;

	if (!function || !inject_process_read(process, function, code, sizeof(code)))
		return 0;

	const uint8_t *at = memmem(code, sizeof(code) - sizeof(displacement), load, sizeof(load));

	if (!at)
		return 0;
	at += sizeof(load);
	memcpy(&displacement, at, sizeof(displacement));

	uint64_t slot = function + (uint64_t)(at - code + 4 + displacement);

	if (!inject_process_read(process, slot, &offset, sizeof(offset)))
		return 0;
	return offset < 0 && offset > INT32_MIN ? (uint64_t)offset : 0;
}

bool inject_arch_find_libc(struct inject_process *process, const struct mapping *libc,
			   uint64_t errno_location)
{
	/* mov $SYS_rt_sigreturn, %rax; syscall */
	static const uint8_t sigreturn[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };

	process->libc.sigreturn =
		inject_process_search(process, libc, sigreturn, sizeof(sigreturn));
	process->libc.errno_offset = find_errno_offset(process, errno_location);
	return process->libc.sigreturn && process->libc.errno_offset;
}

static int64_t syscall_error(const struct user_regs_struct *regs)
{
	return (int64_t)regs->orig_rax < 0 ? 0 : -(int64_t)regs->rax;
}

static bool set_regs(const struct inject_thread *thread, const struct user_regs_struct *regs)
{
	return inject_thread_set(thread, NT_PRSTATUS, regs, sizeof(*regs));
}

bool inject_arch_examine(struct inject_thread *thread, const struct inject_syscall *before)
{
	struct user_regs_struct *r = &thread->regs;

	if (!inject_thread_get(thread, NT_PRSTATUS, r, sizeof(*r)))
		return false;
	/* epoll_wait and a few others fail at any stop. Now they do only if a handler runs. */
	if (syscall_error(r) == EINTR && r->orig_rax != SYS_close) {
		r->rax = (uint64_t)-ERESTARTNOHAND;
		if (!set_regs(thread, r))
			return false;
	}

	int64_t code = syscall_error(r);

	thread->pc = r->rip;
	thread->sp = r->rsp;
	thread->pointer = r->fs_base;
	thread->was_waiting =
		code == ERESTARTSYS || code == ERESTARTNOHAND || code == ERESTART_RESTARTBLOCK;
	thread->call = (struct inject_syscall){ thread->was_waiting ? (long)r->orig_rax : -1,
						{ r->rdi, r->rsi, r->rdx } };
	return true;
}

const char *inject_arch_objection(const struct inject_thread *thread)
{
	return thread->regs.cs == USER_CS_64 ? NULL : "was in 32-bit code";
}

struct cursor inject_arch_cursor(const struct inject_thread *thread)
{
	const struct user_regs_struct *r = &thread->regs;

	return (struct cursor){ .pc = r->rip,
				.regs = { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp,
					  r->rsp, r->r8, r->r9, r->r10, r->r11, r->r12, r->r13,
					  r->r14, r->r15 },
				.known = ARCH_ALL_REGS };
}

/* ptrace gives room for every feature, but a frame may not claim more than its thread has. */
static uint32_t size_of_features(uint64_t features)
{
	uint32_t end = XSAVE_LEAST_SIZE;

	for (unsigned int bit = 2; bit < 64; bit++) {
		unsigned int size, offset, ecx, edx;

		if ((features >> bit & 1) &&
		    __get_cpuid_count(CPUID_XSAVE_LEAF, bit, &size, &offset, &ecx, &edx))
			end = MAX(end, offset + size);
	}
	return end;
}

static bool push_xstate(const struct inject_thread *thread, uint64_t *sp)
{
	const struct bytes *xstate = &thread->vectors;
	const uint32_t end_mark = FP_XSTATE_MAGIC2;
	uint64_t features;

	if (xstate->len < XSAVE_LEAST_SIZE)
		return false;
	memcpy(&features, xstate->items + XSAVE_HEADER_OFFSET, sizeof(features));

	uint32_t size = size_of_features(features);
	struct _fpx_sw_bytes software = { .magic1 = FP_XSTATE_MAGIC1,
					  .extended_size = size + sizeof(end_mark),
					  .xstate_bv = features | XSAVE_X87_AND_SSE,
					  .xstate_size = size };
	AUTO(free) uint8_t *area = xcalloc(1, software.extended_size);

	memcpy(area, xstate->items, MIN(size, xstate->len));
	memcpy(area + XSAVE_SOFTWARE_OFFSET, &software, sizeof(software));
	memcpy(area + size, &end_mark, sizeof(end_mark));
	return inject_thread_push(thread, sp, area, software.extended_size);
}

/* Leaves *@sp as a function expects to find it. */
static bool push_frame(const struct inject_thread *thread, uint64_t *sp,
		       const struct user_regs_struct *regs, uint64_t blocked)
{
	const struct inject_process *process = thread->process;
	/* clang-format off */
	struct frame frame = {
		.return_addr = process->libc.sigreturn,
		.flags = UC_XSTATE_AND_STRICT_SS,
		/* rt_sigreturn ignores an invalid request, so the thread keeps the one it has. */
		.alternate_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
		.context = {
			.r8 = regs->r8, .r9 = regs->r9, .r10 = regs->r10, .r11 = regs->r11,
			.r12 = regs->r12, .r13 = regs->r13, .r14 = regs->r14, .r15 = regs->r15,
			.rdi = regs->rdi, .rsi = regs->rsi, .rbp = regs->rbp, .rbx = regs->rbx,
			.rdx = regs->rdx, .rax = regs->rax, .rcx = regs->rcx, .rsp = regs->rsp,
			.rip = regs->rip, .eflags = regs->eflags, .cs = (uint16_t)regs->cs,
			.__pad0 = (uint16_t)regs->ss, /* glibc has the field's old name */
			.__fpstate_word = thread->vectors_addr,
		},
		.blocked = blocked,
	};
	/* clang-format on */

	*sp = ((*sp - sizeof(frame)) & -UINT64_C(16)) - sizeof(frame.return_addr);
	return inject_process_write(process, *sp, &frame, sizeof(frame));
}

/*
 * rt_sigreturn restarts nothing, and forgets how much of a sleep was left. So make the call anew.
 */
static struct user_regs_struct regs_for_sigreturn(const struct inject_thread *thread)
{
	struct user_regs_struct regs = thread->regs;
	uint8_t before[5];

	if (!thread->was_waiting && syscall_error(&regs) != ERESTARTNOINTR)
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

bool inject_arch_rewind(const struct inject_thread *thread)
{
	struct user_regs_struct regs = regs_for_sigreturn(thread);

	regs.orig_rax = NO_SYSCALL;
	return set_regs(thread, &regs);
}

bool inject_arch_push_return(struct inject_thread *thread, uint64_t *sp)
{
	struct user_regs_struct regs = regs_for_sigreturn(thread);

	vec_reserve(&thread->vectors, MAX_XSTATE_BYTES);
	thread->vectors.len =
		inject_thread_get(thread, NT_X86_XSTATE, thread->vectors.items, MAX_XSTATE_BYTES);
	if (!push_xstate(thread, sp))
		return false;
	thread->vectors_addr = *sp;
	return push_frame(thread, sp, &regs, thread->blocked);
}

bool inject_arch_push_call(const struct inject_thread *thread, uint64_t *sp,
			   struct inject_call call, uint64_t blocked)
{
	struct user_regs_struct regs = regs_for_call(thread, call);

	return push_frame(thread, sp, &regs, blocked);
}

bool inject_arch_start_call(const struct inject_thread *thread, struct inject_call call)
{
	struct user_regs_struct regs = regs_for_call(thread, call);

	return set_regs(thread, &regs);
}

bool inject_arch_park(const struct inject_thread *thread)
{
	struct user_regs_struct regs =
		regs_for_call(thread, (struct inject_call){ thread->process->libc.sigreturn });

	regs.rsp = inject_arch_returned_sp(thread);
	return set_regs(thread, &regs);
}

uint64_t inject_arch_returned_sp(const struct inject_thread *thread)
{
	return thread->frame + sizeof(uint64_t);
}

bool inject_arch_restore_vectors(const struct inject_thread *thread)
{
	return inject_thread_set(thread, NT_X86_XSTATE, thread->vectors.items, thread->vectors.len);
}
