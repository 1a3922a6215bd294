/*
 * What differs between CPU architectures, for BPF and user space alike. Code that differs is in the
 * x86/ or arm64/ folder of its module, behind a header that both share.
 */
#pragma once

#if defined(__TARGET_ARCH_arm64) || (defined(__aarch64__) && !defined(__AARCH64EB__))
#include "bpf/abi/arm64/arch.h"
#elif defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#include "bpf/abi/x86/arch.h"
#else
#error "smolder supports x86-64 and little-endian arm64 only"
#endif

#define ARCH_ALL_REGS (~0u >> (32 - ARCH_NR_REGS))
