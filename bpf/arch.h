/* What differs between CPU architectures, for BPF and user space alike. Only x86-64 so far. */
#pragma once

#if !defined(__x86_64__) && !defined(__TARGET_ARCH_x86)
#error "smolder supports x86-64 only"
#endif

/* DWARF register numbers (System V x86-64 psABI, "DWARF Register Number Mapping"). */
#define ARCH_REG_AUX 3 /* rbx: the dynamic loader's lazy binding keeps its frame in it */
#define ARCH_REG_FP 6
#define ARCH_REG_SCRATCH 0 /* rax: see step_kept() */
#define ARCH_REG_SP 7
#define ARCH_REG_RA 16
#define ARCH_NR_REGS 16 /* the general registers, numbered from 0 */

#define ARCH_ELF_MACHINE 62 /* EM_X86_64 */
/* Bytes below the stack pointer that still belong to the running function. */
#define ARCH_RED_ZONE 128

/* A signal's ucontext: where the interrupted registers are, from the trampoline's stack pointer. */
#define ARCH_UCONTEXT_PC 168
static inline unsigned int arch_ucontext_offset(unsigned int dwarf_reg)
{
	/* One nibble for each DWARF register: its place in struct sigcontext. */
	return 40 + 8 * (unsigned int)((0x76543210fa89becdULL >> (dwarf_reg * 4)) & 0xf);
}
