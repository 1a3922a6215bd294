#include "heap/inject/arch.h"

#include <elf.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "indexer/rows/arm64/a64.h"

#define SYSCALL_NUMBER_REG 8
#define LINK_REG 30
#define SVC_0 0xd4000001
#define PSTATE_BRANCH_TYPE UINT64_C(0xc00)
#define LDR_MASK 0xffc00000 /* a 64-bit load at an unsigned offset */
#define LDR_OPCODE 0xf9400000
/* From the kernel's uapi/linux/elf.h and asm/ptrace.h, which may be newer than ours. */
#define REGSET_STREAMING_SVE 0x40b
#define REGSET_ZA 0x40c
#define REGSET_GCS 0x410
#define SVE_REGS_ARE_LIVE 1

/* The kernel's struct rt_sigframe. */
struct frame {
	siginfo_t unused;
	ucontext_t context;
};

/* The start of the register sets of SVE, and of SME's. */
struct scalable_header {
	uint32_t size, max_size;
	uint16_t length, max_length, flags, reserved;
};

/* __errno_location() loads the offset from its GOT, by an adrp and an ldr. */
static uint64_t find_errno_offset(const struct inject_process *process, uint64_t function)
{
	uint32_t code[8];
	uint64_t page = 0, offset;

	if (!function || !inject_process_read(process, function, code, sizeof(code)))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(code); i++) {
		uint64_t pages = (code[i] >> 5 & 0x7ffff) << 2 | (code[i] >> 29 & 3);

		if (a64_is_adrp(code[i]))
			page = ((function + i * A64_SIZE) & -UINT64_C(4096)) +
			       (uint64_t)((int64_t)(pages << 43) >> 31);
		else if (page && (code[i] & LDR_MASK) == LDR_OPCODE)
			return inject_process_read(process,
						   page + (uint64_t)(code[i] >> 10 & 0xfff) * 8,
						   &offset, sizeof(offset)) &&
					       offset < INT32_MAX ?
				       offset :
				       0;
	}
	return 0;
}

bool inject_arch_find_libc(struct inject_process *process, const struct mapping *libc,
			   uint64_t errno_location)
{
	static const uint32_t sigreturn[] = { 0xd2801168 /* mov x8, #SYS_rt_sigreturn */, SVC_0 };

	vec_for_each(it, &process->snapshot.mappings)
		if ((*it)->kind == MAPPING_VDSO)
			process->libc.sigreturn =
				inject_process_search(process, *it, sigreturn, sizeof(sigreturn));
	process->libc.errno_offset = find_errno_offset(process, errno_location);
	return process->libc.sigreturn && process->libc.errno_offset;
}

/*
 * By the time of a stop, the kernel has forgotten the system call. It has pointed the thread back
 * at one that it will make again, and has overwritten the first argument of one that fails.
 */
bool inject_arch_examine(struct inject_thread *thread, const struct inject_syscall *before)
{
	struct user_regs_struct *regs = &thread->regs;

	if (!inject_thread_get(thread, NT_PRSTATUS, regs, sizeof(*regs)) ||
	    !inject_thread_get(thread, NT_ARM_TLS, &thread->pointer, sizeof(thread->pointer)))
		return false;

	bool is_same = before->number == (long)regs->regs[SYSCALL_NUMBER_REG] &&
		       before->sp == regs->sp &&
		       !memcmp(&before->args[1], &regs->regs[1], 5 * sizeof(uint64_t));

	if (is_same && regs->pc == before->pc && regs->regs[0] == (uint64_t)-EINTR &&
	    !thread->signal) {
		regs->regs[0] = before->args[0];
		regs->pc -= A64_SIZE;
		if (!inject_thread_set(thread, NT_PRSTATUS, regs, sizeof(*regs)))
			return false;
	}
	thread->pc = regs->pc;
	thread->sp = regs->sp;
	thread->was_waiting = is_same && regs->pc + A64_SIZE == before->pc;
	thread->call = *before;

	uint32_t insn = 0;

	inject_process_read(thread->process, regs->pc, &insn, sizeof(insn));
	thread->call.number = insn == SVC_0 ? (long)regs->regs[SYSCALL_NUMBER_REG] : -1;
	return true;
}

static bool has_live_state(const struct inject_thread *thread, int set)
{
	struct scalable_header header;

	return inject_thread_get(thread, set, &header, sizeof(header)) &&
	       (set == REGSET_ZA ? header.size > sizeof(header) : header.flags & SVE_REGS_ARE_LIVE);
}

/* Only the vector registers of Neon are saved. A system call discards the rest of SVE's anyway. */
const char *inject_arch_objection(const struct inject_thread *thread)
{
	uint64_t shadow_stack[3];

	if (inject_thread_get(thread, REGSET_GCS, shadow_stack, sizeof(shadow_stack)) &&
	    shadow_stack[0])
		return "uses a shadow stack";
	if ((!thread->was_waiting && (has_live_state(thread, NT_ARM_SVE) ||
				      has_live_state(thread, REGSET_STREAMING_SVE))) ||
	    has_live_state(thread, REGSET_ZA))
		return "was using scalable vectors";
	return NULL;
}

struct cursor inject_arch_cursor(const struct inject_thread *thread)
{
	struct cursor cursor = { .pc = thread->pc,
				 .known = ARCH_ALL_REGS,
				 .code_mask = code_mask_below(thread->process->libc.sigreturn) };

	memcpy(cursor.regs, thread->regs.regs, sizeof(thread->regs.regs));
	cursor.regs[ARCH_REG_SP] = thread->sp;
	return cursor;
}

static bool set_syscall(const struct inject_thread *thread, int number)
{
	return inject_thread_set(thread, NT_ARM_SYSTEM_CALL, &number, sizeof(number));
}

bool inject_arch_rewind(const struct inject_thread *thread)
{
	return set_syscall(thread, -1) &&
	       inject_thread_set(thread, NT_PRSTATUS, &thread->regs, sizeof(thread->regs));
}

static bool push_frame(const struct inject_thread *thread, uint64_t *sp,
		       const struct user_regs_struct *regs, uint64_t blocked)
{
	const struct user_fpsimd_struct *vectors = (const void *)thread->vectors.items;
	struct fpsimd_context record = { { FPSIMD_MAGIC, sizeof(record) },
					 vectors->fpsr,
					 vectors->fpcr };
	/*
	 * rt_sigreturn ignores an invalid request, so the thread keeps the alternate stack it has.
	 */
	struct frame frame = { .context = { .uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
					    .uc_mcontext = { .sp = regs->sp,
							     .pc = regs->pc,
							     .pstate = regs->pstate } } };

	memcpy(record.vregs, vectors->vregs, sizeof(record.vregs));
	memcpy(frame.context.uc_mcontext.regs, regs->regs, sizeof(regs->regs));
	memcpy(frame.context.uc_mcontext.__reserved, &record, sizeof(record));
	memcpy(&frame.context.uc_sigmask, &blocked, sizeof(blocked));
	return inject_thread_push(thread, sp, &frame, sizeof(frame));
}

bool inject_arch_push_return(struct inject_thread *thread, uint64_t *sp)
{
	vec_reserve(&thread->vectors, sizeof(struct user_fpsimd_struct));
	thread->vectors.len = inject_thread_get(thread, NT_PRFPREG, thread->vectors.items,
						sizeof(struct user_fpsimd_struct));
	return thread->vectors.len && push_frame(thread, sp, &thread->regs, thread->blocked);
}

static struct user_regs_struct regs_for_call(const struct inject_thread *thread,
					     struct inject_call call)
{
	struct user_regs_struct regs = thread->regs;

	memcpy(regs.regs, call.args, sizeof(call.args));
	regs.regs[LINK_REG] = thread->process->libc.sigreturn;
	regs.pc = call.function;
	regs.sp = thread->frame;
	regs.pstate &= ~PSTATE_BRANCH_TYPE;
	return regs;
}

bool inject_arch_push_call(const struct inject_thread *thread, uint64_t *sp,
			   struct inject_call call, uint64_t blocked)
{
	struct user_regs_struct regs = regs_for_call(thread, call);

	return push_frame(thread, sp, &regs, blocked);
}

/* In this order: the call that it may be entering is rt_sigreturn, for which the frame is good. */
bool inject_arch_start_call(const struct inject_thread *thread, struct inject_call call)
{
	struct user_regs_struct regs = regs_for_call(thread, call);

	return inject_thread_set(thread, NT_PRSTATUS, &regs, sizeof(regs)) &&
	       set_syscall(thread, -1);
}

bool inject_arch_park(const struct inject_thread *thread)
{
	return inject_arch_start_call(thread,
				      (struct inject_call){ thread->process->libc.sigreturn });
}

uint64_t inject_arch_returned_sp(const struct inject_thread *thread)
{
	return thread->frame;
}

bool inject_arch_restore_vectors(const struct inject_thread *thread)
{
	return inject_thread_set(thread, NT_PRFPREG, thread->vectors.items, thread->vectors.len);
}
