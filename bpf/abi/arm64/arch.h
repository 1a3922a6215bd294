/* The facts of arm64. Include bpf/abi/arch.h; bpf/abi/x86/arch.h says what each name means. */
#pragma once

#define ARCH_NAME "arm64"
#define ARCH_STEPS_DOTNET 0
#define ARCH_KERNEL_HEADER "bpf/common/arm64/kernel.bpf.h"
#define ARCH_REGS_HEADER "bpf/common/arm64/regs.bpf.h"
#define ARCH_HOTSPOT_HEADER "runtimes/hotspot/bpf/arm64/leaf.bpf.h"
#define ARCH_V8_HEADER "runtimes/v8/bpf/arm64/leaf.bpf.h"

/* DWARF register numbers ("DWARF for the Arm 64-bit Architecture"). */
#define ARCH_REG_AUX 19
#define ARCH_REG_FP 29
#define ARCH_REG_RA 30
#define ARCH_REG_SP 31
#define ARCH_REG_SCRATCH ARCH_REG_SP /* there is none */
#define ARCH_NR_REGS 32

#define ARCH_LINK_BIT (1u << ARCH_REG_RA)
#define ARCH_CALL_PUSHES 0
#define ARCH_SIGNS_RETURNS 1
#define ARCH_RECORD_FLOATS 1
#define ARCH_RED_ZONE 16 /* the ABI has none, but Go keeps a frame pointer there */
#define ARCH_MAX_PAGE_SIZE 65536
#define ARCH_MAX_PTHREAD_BELOW 4096
#define ARCH_DTV_IN_TLS 0
#define ARCH_MUSL_DTV_IN_TLS (-8)
#define ARCH_KEYS_IN_TLS 0 /* at no fixed place */

#define ARCH_ELF_MACHINE 183  /* EM_AARCH64 */
#define ARCH_ELF_MACHINE_32 0 /* 32-bit Arm's files are not read */
#define ARCH_RELOC(name) R_AARCH64_##name
#define ARCH_RELOC_ADDRESS R_AARCH64_ABS64

#define ARCH_GO_PC_UNIT 4
#define ARCH_GO_DEPTH_AT 8
#define ARCH_GO_G_AT 0
#define ARCH_PHP_FRAME_REG 27
#define ARCH_PHP_OP_REG 28

#define ARCH_STEPS_SCRIPT_JITS 0

#define ARCH_JUMP "b"
/* A branch to the next instruction: before Linux 6.13, a nop is stepped. */
#define ARCH_IDLE_INSN 0x14000001
#define ARCH_IDLE_INSN_SIZE 4

/* struct rt_sigframe: a siginfo, then a ucontext whose registers are in DWARF's order. */
#define ARCH_UCONTEXT_PC 568
static inline unsigned int arch_ucontext_offset(unsigned int dwarf_reg)
{
	return 312 + 8 * dwarf_reg;
}
