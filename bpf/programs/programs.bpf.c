/* Every program is in this one object, so that they share the walker's tables and the ring. */
#include "bpf/programs/cpu.bpf.h"
#include "bpf/programs/deaths.bpf.h"
#include "bpf/programs/heap.bpf.h"
#include "bpf/programs/sleepers.bpf.h"
#include "bpf/programs/wakers.bpf.h"

/* The agent runs this once, in its own context. */
SEC("raw_tp")
int learn_namespace(void *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	learn_pid_namespace(task);
	learn_label_subsystem(task);
	own_inode = program_inode(task);
	return 0;
}

char kernel_name[KERNEL_NAME_SIZE];

/*
 * Has the kernel name one of its own addresses, as "function" or "function [module]". That covers
 * modules and BPF programs whenever they load, and saves reading and holding all of kallsyms.
 */
SEC("raw_tp")
int name_kernel_address(__u64 *args)
{
	static const char format[] = "%ps";
	__u64 addr = args[0];

	return bpf_snprintf(kernel_name, sizeof(kernel_name), format, &addr, sizeof(addr)) <= 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
