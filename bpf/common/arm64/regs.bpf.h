/* A thread's saved user registers, and the calling convention, on arm64. */
#pragma once

#include "bpf/abi/shared.h"
#include "bpf/common/kernel.bpf.h"

#define REGS_ARG1(regs) ((regs)->x[0])
#define REGS_ARG2(regs) ((regs)->x[1])
#define REGS_ARG3(regs) ((regs)->x[2])
#define REGS_ARG4(regs) ((regs)->x[3])
#define REGS_RESULT(regs) ((regs)->x[0])

#define PSR_MODE32_BIT 0x10
#define NR_CLONE 220
#define NR_CLONE3 435
#define XOL_SLOT_SIZE 8 /* one instruction, and the address after it */
#define MAX_ALLOCATOR_FRAMES 6
#define ARCH_IRQ_WORK_TRACEPOINT "ipi_entry"
/* Where Go keeps its goroutine. */
#define ARCH_GO_G_REG 28
#define ARCH_GO_G_IN_TLS 0 /* at no fixed place */

/* BPF has no fence, but the JIT makes an exchange a full one. */
static __always_inline void order_memory(void)
{
	__u64 word = 0;
	__u64 old = __sync_lock_test_and_set(&word, 0);

	asm volatile("" : : "r"(old), "r"(&word) : "memory");
}

#define order_loads() order_memory()

static __always_inline bool regs_in_kernel(const struct pt_regs *regs)
{
	return (__s64)regs->ip < 0;
}

static __always_inline bool regs_are_32_bit(const struct pt_regs *regs)
{
	return regs->pstate & PSR_MODE32_BIT;
}

/* A new thread on its way out of clone: nothing is on its stack yet. */
static __always_inline bool regs_are_newborn(const struct pt_regs *regs,
					     const struct task_struct *task)
{
	if (regs->x[0] != 0)
		return false;
	if (regs->syscallno == NR_CLONE3)
		return task->pid != task->tgid || task->vfork_done;
	return regs->syscallno == NR_CLONE && regs->x[1] != 0;
}

/* glibc and musl put a thread's control block just above its stack. */
static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return task->thread.uw.tp_value;
}

static __always_inline __u64 current_code_mask(void)
{
	return code_mask_below(bpf_get_current_task_btf()->mm->start_stack);
}

static __always_inline void regs_to_cursor(const struct pt_regs *regs, struct cursor *c)
{
	/* In a system call, ip is past the instruction, which may be its function's last. */
	c->pc = regs->ip - (regs->syscallno >= 0);
#pragma unroll
	for (int reg = 0; reg < ARCH_REG_SP; reg++)
		c->regs[reg] = *(const volatile __u64 *)&regs->x[reg];
	c->regs[ARCH_REG_SP] = regs->sp;
	c->known = ARCH_ALL_REGS;
	c->guessed = false;
	c->code_mask = current_code_mask();
}

/*
 * Where the call that began with the stack pointer @entry_sp will return to, if it is still open.
 * That is in the link register, or else in the last frame record below @entry_sp. Its callers have
 * no stack to spare for inlining it.
 */
__noinline __u64 open_return_address(__u64 entry_sp)
{
	const struct pt_regs *regs = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	__u64 record[2] = { regs->x[ARCH_REG_FP], regs->x[ARCH_REG_RA] }, sp = regs->sp;

	for (int i = 0; i < MAX_ALLOCATOR_FRAMES && record[0] - sp < entry_sp - sp; i++)
		bpf_probe_read_user(record, sizeof(record), (void *)record[0]);
	return record[1] & current_code_mask();
}

/* Moves a cursor that is in the return probes' trampoline, a lone breakpoint, to the caller. */
static __always_inline void leave_trampoline(struct cursor *c)
{
	if (c->hijacked[0].ra && c->hijacked[0].slot == c->regs[ARCH_REG_SP]) {
		c->pc = c->hijacked[0].ra - 1;
		c->known &= ~ARCH_LINK_BIT;
	}
}
