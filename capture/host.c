#include "capture/host.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "capture/hazards.h"

bool host_has_capability(unsigned int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {};

	return syscall(SYS_capget, &header, data) == 0 &&
	       (data[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

static bool has_either(unsigned int capability, unsigned int wider)
{
	return host_has_capability(capability) || host_has_capability(wider);
}

int host_check(struct error *err)
{
	if (!has_either(CAP_PERFMON, CAP_SYS_ADMIN))
		return error_msg(
			err, -EPERM,
			"missing privileges: profiling needs root, or CAP_BPF and CAP_PERFMON; "
			"run it with sudo");

	AUTO(fd) int root = file_locate(AT_FDCWD, "/", 0);

	if (root < 0 && errno == ENOSYS)
		return error_msg(
			err, -EOPNOTSUPP,
			"the kernel lacks openat2(), which keeps us inside a container's files; "
			"use Linux 5.6, RHEL 8.7 or later, and let seccomp allow the call");
	return 0;
}

int host_check_privileges(struct error *err)
{
	if (!has_either(CAP_BPF, CAP_SYS_ADMIN))
		return error_msg(err, -EPERM, "CAP_BPF is missing; grant it");
	return 0;
}

int host_check_capabilities(struct error *err)
{
	static const struct {
		unsigned int capability, wider;
		const char *name, *cost;
	} needs[] = {
		{ CAP_SYS_PTRACE, CAP_SYS_PTRACE, "CAP_SYS_PTRACE",
		  "stacks are cut short in other users' or more privileged processes" },
		{ CAP_DAC_READ_SEARCH, CAP_DAC_OVERRIDE, "CAP_DAC_READ_SEARCH",
		  "stacks are cut short in other users' private files" },
		{ CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN, "CAP_CHECKPOINT_RESTORE",
		  "stacks are cut short in deleted or replaced libraries" },
	};
	char text[sizeof(err->text)] = "";

	for (size_t i = 0, len = 0; i < ARRAY_SIZE(needs); i++)
		if (!has_either(needs[i].capability, needs[i].wider))
			len += (size_t)snprintf(text + len, sizeof(text) - len, "%swithout %s, %s",
						len ? ", and " : "", needs[i].name, needs[i].cost);
	return *text ? error_msg(err, -EPERM, "%s; grant what is missing", text) : 0;
}

/* The other helpers, maps and instructions that the programs use are older than these. */
static int check_helpers(struct error *err)
{
	static const struct {
		enum bpf_func_id id;
		const char *name;
	} helpers[] = {
		{ BPF_FUNC_loop, "bpf_loop" },
		{ BPF_FUNC_task_pt_regs, "bpf_task_pt_regs" },
	};

	/* A refusal to load anything at all is no answer here. Loading the programs explains it. */
	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
		if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, helpers[i].id, NULL) == 0)
			return error_msg(err, -EOPNOTSUPP,
					 "the kernel lacks %s(), so it cannot walk stacks in BPF; "
					 "use Linux 6.1.36, RHEL 9.2 or later",
					 helpers[i].name);
	return 0;
}

int host_check_kernel(bool trust_kernel, struct error *err)
{
	return check_helpers(err) ?: trust_kernel ? 0 : hazard_check_freeze(err);
}

int host_check_btf(struct error *err)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		return error_msg(err, -ENOENT,
				 "/sys/kernel/btf/vmlinux is missing; mount /sys, and use a kernel "
				 "built with CONFIG_DEBUG_INFO_BTF");
	return 0;
}

int host_check_bpf(bool trust_kernel, struct error *err)
{
	return host_check_privileges(err)		    ?:
		       host_check_kernel(trust_kernel, err) ?:
							      host_check_btf(err);
}
