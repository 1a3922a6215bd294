/* The user registers that perf is asked for, and their DWARF numbers. */
#pragma once

#include <asm/perf_regs.h>
#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/shared.h"

/* A sample holds the registers of the mask's bits, lowest first. */
#if defined(__x86_64__)

/* rax to rip, and r8 to r15. */
#define PERF_REGS_MASK (UINT64_C(0x1ff) << PERF_REG_X86_AX | UINT64_C(0xff) << PERF_REG_X86_R8)
#define PERF_REGS_COUNT 17

static inline void perf_regs_to_cursor(const uint64_t *regs, bool in_kernel, struct cursor *c)
{
	static const uint8_t place_by_dwarf[ARCH_NR_REGS] = { 0, 3,  2,	 1,  4,	 5,  6,	 7,
							      9, 10, 11, 12, 13, 14, 15, 16 };
	uint64_t ip = regs[PERF_REG_X86_IP];

	/* In a system call, ip is past the instruction, which may be its function's last. */
	*c = (struct cursor){ .pc = ip - (in_kernel && ip && ip == regs[PERF_REG_X86_CX]),
			      .known = ARCH_ALL_REGS };
	for (unsigned int reg = 0; reg < ARCH_NR_REGS; reg++)
		c->regs[reg] = regs[place_by_dwarf[reg]];
}

#elif defined(__aarch64__)

/* x0 to x30, sp and pc, which is DWARF's order too. */
#define PERF_REGS_MASK ((UINT64_C(1) << (PERF_REG_ARM64_PC + 1)) - 1)
#define PERF_REGS_COUNT 33

static inline void perf_regs_to_cursor(const uint64_t *regs, bool in_kernel, struct cursor *c)
{
	/* Our own stack is as high as any process's. */
	*c = (struct cursor){ .pc = regs[PERF_REG_ARM64_PC],
			      .known = ARCH_ALL_REGS,
			      .code_mask = code_mask_below((uintptr_t)__builtin_frame_address(0)) };
	for (unsigned int reg = 0; reg < ARCH_NR_REGS; reg++)
		c->regs[reg] = regs[reg];
}

#endif
