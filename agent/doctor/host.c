/* The doctor's checks of the kernel and of what it lets us do. */
#include "agent/doctor/doctor.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/units.h"
#include "capture/host.h"
#include "heap/uprobe/trap_costs.h"

#define TRIAL_BUDGET 1

/* What keeps us from BPF is no failure, since perf's copies take its place. */
static bool check_for_bpf(struct findings *findings, const char *topic, int code,
			  const struct error *err, const char *if_ok)
{
	findings_add(findings, code ? VERDICT_WARNING : VERDICT_OK, topic, "%s",
		     code ? err->text : if_ok);
	return !code;
}

static void check_lockdown(struct findings *findings)
{
	AUTO(bytes) struct bytes modes = {};
	struct error err;

	if (file_read(AT_FDCWD, "/sys/kernel/security/lockdown", 4096, &modes, &err) < 0)
		findings_add(findings, VERDICT_SKIPPED, "lockdown",
			     "the kernel has none, or securityfs is not mounted");
	else if (strstr((char *)modes.items, "[confidentiality]"))
		findings_add(findings, VERDICT_WARNING, "lockdown",
			     "confidentiality mode keeps BPF from reading the kernel's memory; "
			     "boot with lockdown=integrity");
	else
		findings_add(findings, VERDICT_OK, "lockdown", "it allows profiling");
}

static long read_sysctl(const char *path, long if_absent)
{
	AUTO(bytes) struct bytes text = {};
	struct error err;

	if (file_read(AT_FDCWD, path, 4096, &text, &err) < 0)
		return if_absent;
	return strtol((char *)text.items, NULL, 10);
}

static void check_sysctls(struct findings *findings, const struct config *config)
{
	long paranoia = read_sysctl("/proc/sys/kernel/perf_event_paranoid", 2);
	long max_hz = read_sysctl("/proc/sys/kernel/perf_event_max_sample_rate", INT32_MAX);
	unsigned int warnings = findings->counts[VERDICT_WARNING];

	/* Levels above 2 are Debian's and Ubuntu's, and CAP_PERFMON may not lift them. */
	if (paranoia > 2 && !host_has_capability(CAP_SYS_ADMIN))
		findings_add(findings, VERDICT_WARNING, "sysctls",
			     "kernel.perf_event_paranoid is %ld, which can refuse all but "
			     "CAP_SYS_ADMIN; run as root, or sysctl kernel.perf_event_paranoid=2",
			     paranoia);
	if (max_hz < (long)config->frequency_hz)
		findings_add(findings, VERDICT_WARNING, "sysctls",
			     "kernel.perf_event_max_sample_rate is %ld, so samples are throttled; "
			     "raise it, or lower --frequency",
			     max_hz);
	if (!read_sysctl("/proc/sys/net/core/bpf_jit_enable", 1))
		findings_add(findings, VERDICT_WARNING, "sysctls",
			     "BPF's compiler is off; sysctl net.core.bpf_jit_enable=1");
	if (read_sysctl("/proc/sys/kernel/yama/ptrace_scope", 0) == 3)
		findings_add(findings, VERDICT_WARNING, "sysctls",
			     "kernel.yama.ptrace_scope is 3, which forbids reading Go's heaps and "
			     "injecting; set it to 2 or less, and reboot");
	if (warnings == findings->counts[VERDICT_WARNING])
		findings_add(findings, VERDICT_OK, "sysctls", "none is in the way");
}

static void check_uprobes(struct findings *findings, const struct config *config,
			  struct programs *programs)
{
	struct uprobe_links links = {};
	struct trap_costs costs = {};
	struct error err;

	programs_heap_maps(programs)->budgets[TRIAL_BUDGET] = (struct heap_budget){};
	if (trap_costs_measure(programs_heap_maps(programs), TRIAL_BUDGET, &costs, &links, &err) <
	    0)
		findings_add(findings,
			     config_wants(config, PROFILE_MEMORY) ? VERDICT_FAILURE :
								    VERDICT_WARNING,
			     "uprobes",
			     "%s; heap profiles of native code need CAP_SYS_ADMIN and a kernel "
			     "with CONFIG_UPROBE_EVENTS",
			     err.text);
	else
		findings_add(findings, VERDICT_OK, "uprobes", "a trap costs %u ns",
			     costs.emulated_ns);
	vec_for_each(fd, &links)
		close(*fd);
	vec_fini(&links);
}

static void do_without_bpf(struct findings *findings, const struct config *config, const char *why)
{
	bool needs_bpf = config->heap_mode == CONFIG_HEAP_INJECT;

	findings_add(findings, needs_bpf ? VERDICT_FAILURE : VERDICT_WARNING, "programs",
		     HOST_WITHOUT_BPF ": %s", why);
}

static enum doctor_host check_programs(struct findings *findings, const struct config *config)
{
	/* By pid, with none chosen, nothing is in scope. */
	const struct programs_options options = { .cpu = true,
						  .faults = true,
						  .heap = config->heap_mode != CONFIG_HEAP_OFF,
						  .ring_bytes = MIB,
						  .pool_bytes = MIB,
						  .max_bytes = UINT64_MAX,
						  .heap_sample_bytes = config->heap_sample_bytes,
						  .heap_live_blocks = 1024,
						  .by_pid = true };
	struct programs *programs = NULL;
	struct error err;
	int code = programs_load(&options, &programs, &err);

	if (programs_were_refused(code)) {
		do_without_bpf(findings, config, err.text);
		return DOCTOR_HOST_WITHOUT_BPF;
	}
	if (code < 0) {
		findings_add(findings, VERDICT_FAILURE, "programs", "%s%s", err.text,
			     strstr(err.text, "; ") ? "" : "; --log-level debug shows more");
		return DOCTOR_HOST_UNFIT;
	}
	findings_add(findings, VERDICT_OK, "programs", "the kernel loads them");
	if (options.heap)
		check_uprobes(findings, config, programs);
	programs_free(programs);
	return DOCTOR_HOST_WITH_BPF;
}

enum doctor_host doctor_check_host(struct findings *findings, const struct config *config)
{
	struct utsname name = {};
	struct error err;

	uname(&name);
	if (host_check(&err) < 0) {
		findings_add(findings, VERDICT_FAILURE,
			     err.code == -EPERM ? "privileges" : "kernel", "%s", err.text);
		return DOCTOR_HOST_UNFIT;
	}

	bool has_bpf =
		check_for_bpf(findings, "kernel", host_check_kernel(config->trust_kernel, &err),
			      &err, name.release);

	has_bpf &= check_for_bpf(findings, "BTF", host_check_btf(&err), &err,
				 "the kernel describes its types");
	has_bpf &= check_for_bpf(findings, "privileges", host_check_privileges(&err), &err,
				 "enough to load BPF programs");
	if (host_check_capabilities(&err) < 0)
		findings_add(findings, VERDICT_WARNING, "privileges", "%s", err.text);
	check_lockdown(findings);
	check_sysctls(findings, config);
	if (config->unwinder == CONFIG_UNWINDER_PERF)
		do_without_bpf(findings, config, "--unwinder is perf; leave it at auto");
	else if (!has_bpf)
		do_without_bpf(findings, config, "BPF cannot be used; see the warnings above");
	else
		return check_programs(findings, config);
	return DOCTOR_HOST_WITHOUT_BPF;
}
