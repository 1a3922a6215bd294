/* The facts of x86-64. Include bpf/abi/arch.h. */
#pragma once

#define ARCH_NAME "x86-64"
#define ARCH_STEPS_DOTNET 1 /* the walker of .NET knows its frames */
#define ARCH_KERNEL_HEADER "bpf/common/x86/kernel.bpf.h"
#define ARCH_REGS_HEADER "bpf/common/x86/regs.bpf.h"
#define ARCH_HOTSPOT_HEADER "runtimes/hotspot/bpf/x86/leaf.bpf.h"
#define ARCH_V8_HEADER "runtimes/v8/bpf/x86/leaf.bpf.h"

/* DWARF register numbers (System V x86-64 psABI, "DWARF Register Number Mapping"). */
#define ARCH_REG_AUX 3 /* rbx: the dynamic loader's lazy binding keeps its frame in it */
#define ARCH_REG_FP 6
#define ARCH_REG_SCRATCH 0 /* rax: see step_kept() */
#define ARCH_REG_SP 7
#define ARCH_REG_RA 16
#define ARCH_NR_REGS 16 /* the general registers, numbered from 0 */

/* The bit in cursor.known of the register in which a call leaves the return address, if any. */
#define ARCH_LINK_BIT 0u
#define ARCH_CALL_PUSHES 8
#define ARCH_SIGNS_RETURNS 0
/* Whether the record that the frame pointer leads to can be anywhere in its frame. */
#define ARCH_RECORD_FLOATS 0
/* Bytes below the stack pointer that still belong to the running function. */
#define ARCH_RED_ZONE 128
#define ARCH_MAX_PAGE_SIZE 4096
/* How far below the thread pointer a pthread_t can point. */
#define ARCH_MAX_PTHREAD_BELOW 0
/* From the thread pointer: glibc's and musl's tables of TLS blocks, and glibc's pthread keys. */
#define ARCH_DTV_IN_TLS 8
#define ARCH_MUSL_DTV_IN_TLS 8
#define ARCH_KEYS_IN_TLS 784

#define ARCH_ELF_MACHINE 62   /* EM_X86_64 */
#define ARCH_ELF_MACHINE_32 3 /* EM_386, whose programs run here too */
#define ARCH_RELOC(name) R_X86_64_##name
#define ARCH_RELOC_ADDRESS R_X86_64_64

#define ARCH_GO_PC_UNIT 1 /* in which Go's tables count code */
/* See step_goroutine(). */
#define ARCH_GO_DEPTH_AT 0
#define ARCH_GO_G_AT 8
/* Where PHP's loop, if GCC compiled it, keeps its frame and its instruction. */
#define ARCH_PHP_FRAME_REG 14
#define ARCH_PHP_OP_REG 15

#define ARCH_STEPS_SCRIPT_JITS 1 /* bpf/walk/compiled.h knows its frames */

#define ARCH_JUMP "jmp"
/* It does nothing, and the kernel emulates it. Others it steps, at many times the cost. */
#define ARCH_IDLE_INSN 0x90
#define ARCH_IDLE_INSN_SIZE 1

/* A signal's ucontext: where the interrupted registers are, from the trampoline's stack pointer. */
#define ARCH_UCONTEXT_PC 168
static inline unsigned int arch_ucontext_offset(unsigned int dwarf_reg)
{
	/* One nibble for each DWARF register: its place in struct sigcontext. */
	return 40 + 8 * (unsigned int)((0x76543210fa89becdULL >> (dwarf_reg * 4)) & 0xf);
}
