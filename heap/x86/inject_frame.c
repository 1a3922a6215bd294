#include "heap/x86/inject_frame.h"

#include <cpuid.h>
#include <signal.h>

#include "base/alloc.h"

/* Intel SDM volume 1, "XSAVE Area", and the kernel's uapi/asm/sigcontext.h and ucontext.h. */
#define XSAVE_SOFTWARE_OFFSET 464
#define XSAVE_HEADER_OFFSET 512
#define XSAVE_LEAST_SIZE 576
#define XSAVE_ALIGN UINT64_C(64)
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

bool inject_frame_push_data(const struct inject_process *process, uint64_t *sp, const void *data,
			    size_t size)
{
	*sp = (*sp - size) & -XSAVE_ALIGN;
	return inject_process_write(process, *sp, data, size);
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

bool inject_frame_push_xstate(const struct inject_process *process, uint64_t *sp,
			      const struct bytes *xstate)
{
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
	return inject_frame_push_data(process, sp, area, software.extended_size);
}

bool inject_frame_push(const struct inject_process *process, uint64_t *sp,
		       const struct user_regs_struct *regs, uint64_t blocked, uint64_t xstate_addr)
{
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
			.__fpstate_word = xstate_addr,
		},
		.blocked = blocked,
	};
	/* clang-format on */

	*sp = ((*sp - sizeof(frame)) & -UINT64_C(16)) - sizeof(frame.return_addr);
	return inject_process_write(process, *sp, &frame, sizeof(frame));
}
