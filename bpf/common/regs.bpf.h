/* A thread's saved user registers, the calling convention and the order of memory. */
#pragma once

#include "bpf/abi/arch.h"
#include ARCH_REGS_HEADER
