/* What differs between CPU architectures, for BPF and user space alike. Only x86-64 so far. */
#pragma once

#if !defined(__x86_64__) && !defined(__TARGET_ARCH_x86)
#error "smolder supports x86-64 only"
#endif

/* DWARF register numbers (System V x86-64 psABI, "DWARF Register Number Mapping"). */
#define ARCH_REG_AUX 3 /* rbx: the dynamic loader's lazy binding keeps its frame in it */
#define ARCH_REG_FP 6
#define ARCH_REG_SP 7
#define ARCH_REG_RA 16
#define ARCH_NR_REGS 16 /* the general registers, numbered from 0 */

#define ARCH_ELF_MACHINE 62 /* EM_X86_64 */
/* Bytes below the stack pointer that still belong to the running function. */
#define ARCH_RED_ZONE 128
