/* A thread's saved user registers, and the calling convention, on x86-64. */
#pragma once

#include "bpf/abi/shared.h"
#include "bpf/common/kernel.bpf.h"

#define REGS_ARG1(regs) ((regs)->di)
#define REGS_ARG2(regs) ((regs)->si)
#define REGS_ARG3(regs) ((regs)->dx)
#define REGS_ARG4(regs) ((regs)->cx)
#define REGS_RESULT(regs) ((regs)->ax)

#define USER32_CS 0x23
#define NR_CLONE 56
#define NR_CLONE3 435
#define XOL_SLOT_SIZE 128
#define ARCH_IRQ_WORK_TRACEPOINT "irq_work_entry"
/* Where Go keeps its goroutine. */
#define ARCH_GO_G_REG 14
#define ARCH_GO_G_IN_TLS (-8)

/* x86-64 keeps loads in order by itself. */
#define order_loads() asm volatile("" ::: "memory")
/* Beside an atomic addition, which is a full fence here. */
#define order_memory() order_loads()

static __always_inline bool regs_in_kernel(const struct pt_regs *regs)
{
	return (__s64)regs->ip < 0;
}

static __always_inline bool regs_are_32_bit(const struct pt_regs *regs)
{
	return (__u16)regs->cs == USER32_CS;
}

/* A new thread on its way out of clone: nothing is on its stack yet. */
static __always_inline bool regs_are_newborn(const struct pt_regs *regs,
					     const struct task_struct *task)
{
	if (regs->ax != 0)
		return false;
	/* clone3 has its stack argument in memory. Threads and posix_spawn are what use one. */
	if (regs->orig_ax == NR_CLONE3)
		return task->pid != task->tgid || task->vfork_done;
	return regs->orig_ax == NR_CLONE && regs->si != 0;
}

/* glibc and musl put a thread's control block just above its stack. */
static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return task->thread.fsbase;
}

static __always_inline void regs_to_cursor(const struct pt_regs *regs, struct cursor *c)
{
	/* In a system call, ip is past the instruction, which may be its function's last. */
	c->pc = regs->ip - ((__s64)regs->orig_ax >= 0 && regs->ip == regs->cx);
	c->regs[0] = regs->ax;
	c->regs[1] = regs->dx;
	c->regs[2] = regs->cx;
	c->regs[3] = regs->bx;
	c->regs[4] = regs->si;
	c->regs[5] = regs->di;
	c->regs[6] = regs->bp;
	c->regs[7] = regs->sp;
	c->regs[8] = regs->r8;
	c->regs[9] = regs->r9;
	c->regs[10] = regs->r10;
	c->regs[11] = regs->r11;
	c->regs[12] = regs->r12;
	c->regs[13] = regs->r13;
	c->regs[14] = regs->r14;
	c->regs[15] = regs->r15;
	c->known = ARCH_ALL_REGS;
	c->guessed = false;
}

/* Where the call that began with the stack pointer @entry_sp returns to, if still open. */
static __always_inline __u64 open_return_address(__u64 entry_sp)
{
	__u64 ra = 0;

	bpf_probe_read_user(&ra, sizeof(ra), (void *)entry_sp);
	return ra;
}

/*
 * Moves a cursor that is in the return probes' trampoline to the caller. From Linux 6.11 that is
 * "push rax; push rcx; push r11; mov; syscall; pop r11; pop rcx; ret", and the system call leaves
 * the return address where rax was.
 */
static __always_inline void leave_trampoline(struct cursor *c)
{
	__u64 at = c->pc - c->trampoline, sp = c->regs[ARCH_REG_SP];
	__u64 slot = c->hijacked[0].slot, ra = c->hijacked[0].ra;

	if (at >= 13) {
		slot = sp + (at == 13 ? 16 : at == 15 ? 8 : 0);
		bpf_probe_read_user(&ra, sizeof(ra), (void *)slot);
	}
	if (ra && slot + 8 - sp <= 24) {
		c->pc = ra - 1;
		c->regs[ARCH_REG_SP] = slot + 8;
	}
}
