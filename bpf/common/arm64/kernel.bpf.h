/* The kernel's types that are arm64's own. Include bpf/common/kernel.bpf.h. */
#pragma once

struct thread_struct {
	struct {
		unsigned long tp_value;
	} __attribute__((preserve_access_index)) uw;
} __attribute__((preserve_access_index));

/* Up to pstate it is the kernel's ABI, and the two fields after that have never moved. */
struct pt_regs {
	__u64 x[31], sp, ip, pstate;
	__u64 orig_x0;
	__s32 syscallno;
};
