#include "agent/privileges.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/invoker.h"
#include "agent/tuning.h"
#include "base/alloc.h"
#include "base/capabilities.h"
#include "capture/perf_event.h"
#include "capture/uprobe.h"

#define GROUP "smolder"

#define FOR_SAMPLING (CAPABILITY(BPF) | CAPABILITY(PERFMON) | CAPABILITY(CHECKPOINT_RESTORE))
#define FOR_READING (CAPABILITY(SYS_PTRACE) | CAPABILITY(DAC_READ_SEARCH) | CAPABILITY(SYSLOG))
/* Parsers run as nobody where we have these, and must then be stopped across users. */
#define FOR_SANDBOXES (CAPABILITY(SETUID) | CAPABILITY(SETGID) | CAPABILITY(KILL))

void privileges_lift_memlock(void)
{
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
}

static bool memlock_is_limited(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur != RLIM_INFINITY;
}

/* Not by getgrnam(), whose plug-ins would stay loaded, and may ask a server. */
static void join_group(void)
{
	AUTO(file) FILE *groups = fopen("/etc/group", "re");

	for (const struct group *group; groups && (group = fgetgrent(groups));) {
		if (strcmp(group->gr_name, GROUP) != 0)
			continue;
		if (setresgid(group->gr_gid, group->gr_gid, group->gr_gid) < 0)
			log_debug("cannot join the group " GROUP ": %s", strerror(errno));
		return;
	}
}

/* Whether @path, or the nearest directory above it that exists, is closed to writing. */
static bool is_closed(const char *path)
{
	AUTO(free) char *copy = path ? xstrdup(path) : NULL;

	for (char *at = copy; at; at = dirname(at)) {
		if (faccessat(AT_FDCWD, at, W_OK, AT_EACCESS) == 0)
			return false;
		if (errno != ENOENT || !strchr(at, '/'))
			return errno == EACCES || faccessat(AT_FDCWD, ".", W_OK, AT_EACCESS) < 0;
	}
	return false;
}

static bool writes_among_others_files(const struct config *config)
{
	AUTO(free) char *stats = config->stats_path ? xstrdup(config->stats_path) : NULL;

	return is_closed(config->state_dir) || is_closed(tuning_cache_dir(config)) ||
	       (stats && (is_closed(stats) || is_closed(dirname(stats))));
}

static bool can_open_perf_events(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = 1 };
	/* On a CPU: the first event on a task makes the kernel wait for a grace period. */
	AUTO(fd) int fd = perf_open(&attr, -1, sched_getcpu());

	return fd >= 0;
}

/*
 * Debian's perf_event_paranoid=3 asks for it. So do uprobes made through perf, in kernels patched
 * since July 2025, and a heap target may appear at any time.
 */
static bool needs_sys_admin(const struct config *config)
{
	return (capabilities_held() & FOR_SAMPLING) != FOR_SAMPLING || !can_open_perf_events() ||
	       (config->heap_mode != CONFIG_HEAP_OFF &&
		uprobe_best_link_type() == UPROBE_PERF_LINK);
}

static bool listens_on_low_port(const struct config *config)
{
	const char *colon = config->listen ? strrchr(config->listen, ':') : NULL;
	unsigned long port = strtoul(colon ? colon + 1 : config->listen ?: "", NULL, 10);

	return port && port < IPPORT_RESERVED;
}

/* It tries things, so only the usual capabilities should be in effect. */
static uint64_t extra_needs(const struct config *config)
{
	uint64_t needs = 0;

	if (needs_sys_admin(config))
		needs |= CAPABILITY(SYS_ADMIN);
	if (writes_among_others_files(config))
		needs |= CAPABILITY(DAC_OVERRIDE) | CAPABILITY(FOWNER);
	if (config->stats_path && invoker_find().via_sudo)
		needs |= CAPABILITY(CHOWN);
	if (memlock_is_limited())
		needs |= CAPABILITY(IPC_LOCK);
	if (listens_on_low_port(config))
		needs |= CAPABILITY(NET_BIND_SERVICE);
	/* The last is for reading a target's seccomp filters. */
	if (config->heap_mode == CONFIG_HEAP_INJECT)
		needs |=
			CAPABILITY(SYS_RESOURCE) | CAPABILITY(DAC_OVERRIDE) | CAPABILITY(SYS_ADMIN);
	/* Where CAP_DAC_OVERRIDE was granted in its place, as Docker does. */
	if (!(capabilities_held() & CAPABILITY(DAC_READ_SEARCH)))
		needs |= CAPABILITY(DAC_OVERRIDE);
	return needs;
}

int privileges_confine(const struct config *config, struct error *err)
{
	const uint64_t usual = FOR_SAMPLING | FOR_READING | FOR_SANDBOXES;

	join_group();

	int code = capabilities_use(usual) ?: capabilities_keep(usual | extra_needs(config));

	if (code < 0)
		return error_set(err, code, "drop capabilities");
	/*
	 * Copied stacks pass through our memory. A core_pattern that is a pipe ignores the limit.
	 */
	if (setrlimit(RLIMIT_CORE, &(struct rlimit){}) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_set(err, -errno, "forbid core dumps and new privileges");
	return 0;
}

int privileges_finish_loading(const struct programs *programs, struct error *err)
{
	/* BPF names the kernel's functions. Without it, they are read from /proc/kallsyms. */
	uint64_t unused = programs ? CAPABILITY(SYSLOG) : CAPABILITY(BPF);

	/*
	 * On older kernels, unprivileged_bpf_disabled closes every bpf() command, even on our maps.
	 */
	if (programs && capabilities_use(~CAPABILITY(BPF)) == 0 && programs_are_reachable(programs))
		unused |= CAPABILITY(BPF);

	int code = capabilities_keep(~unused);

	return code < 0 ? error_set(err, code, "drop the capabilities for loading") : 0;
}
