#include "capture/hazards.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define VERSION(major, minor, patch) ((uint32_t)(major) << 24 | (minor) << 16 | (patch))
#define SERIES(version) ((version) >> 16)
/* The builds of 5.14.0 that RHEL 9.2 and 9.4 shipped. */
#define RHEL_9_2_BUILD 284
#define RHEL_9_4_BUILD 427
#define NR_URETPROBE 335 /* on x86-64, the only architecture that has it */

static uint32_t parse_dotted(const char *text)
{
	unsigned long parts[3] = {};
	char *at = (char *)text;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		parts[i] = strtoul(at, &at, 10);
		if (*at++ != '.')
			break;
	}
	return VERSION(parts[0] & 0xff, parts[1] & 0xff, parts[2] & 0xffff);
}

/* The last number in @text that is of the same series as @version; failing that, @version. */
static uint32_t refine(uint32_t version, const char *text)
{
	for (const char *at = text; (at = strpbrk(at, " :"));)
		if (SERIES(parse_dotted(++at)) == SERIES(version))
			version = parse_dotted(at);
	return version;
}

/* Debian and Ubuntu keep the release's patch level at 0, and give the true one elsewhere. */
static uint32_t upstream_version(const struct kernel_names *names)
{
	return refine(refine(parse_dotted(names->release), strstr(names->version, "Debian ") ?: ""),
		      names->signature);
}

/*
 * Since "mm/usercopy: Detect vmalloc overruns", hardened usercopy takes the vmalloc lock, which the
 * interrupted code may hold. "mm: Fix copy_from_user_nofault()" mended that in 6.4. The only way to
 * try for it is to freeze the host.
 *
 * The source of RHEL 9.2 has neither change, and from 9.4 its BPF is that of kernels with the fix.
 * A build in between may have only the first.
 */
bool hazard_can_freeze(const struct kernel_names *names)
{
	static const char rhel_9[] = "5.14.0-";
	uint32_t version = upstream_version(names);

	if (text_starts_with(names->release, rhel_9) && strstr(names->release, ".el9")) {
		unsigned long build = strtoul(names->release + strlen(rhel_9), NULL, 10);

		return build > RHEL_9_2_BUILD && build < RHEL_9_4_BUILD;
	}
	return (version >= VERSION(5, 19, 0) && version < VERSION(6, 1, 36)) ||
	       (version >= VERSION(6, 2, 0) && version < VERSION(6, 3, 10));
}

int hazard_check_freeze(struct error *err)
{
	AUTO(bytes) struct bytes signature = {};
	struct utsname name = {};
	bool is_ubuntu = file_read(AT_FDCWD, "/proc/version_signature", 4096, &signature, err) == 0;

	uname(&name);
	if (!hazard_can_freeze(&(struct kernel_names){ name.release, name.version,
						       is_ubuntu ? (char *)signature.items : "" }))
		return 0;
	return error_msg(err, -EOPNOTSUPP,
			 "Linux %s can freeze when BPF reads a stack; upgrade to 6.1.36, 6.3.10, "
			 "RHEL 9.4 or later, or give --trust-kernel if it has the fix for "
			 "copy_from_user_nofault()",
			 name.release);
}

static void exit_well(int signal)
{
	_exit(0);
}

/* Made from anywhere but a probe's trampoline, the call raises SIGILL if it gets past a filter. */
static bool uretprobe_call_passes_filters(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	int status = 1;
	pid_t pid = fork();

	if (pid == 0) {
		sigset_t none;

		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		signal(SIGILL, exit_well);
		if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
		    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
			  &(struct sock_fprog){ ARRAY_SIZE(code), code }) == 0)
			syscall(NR_URETPROBE);
		_exit(1);
	}
	return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

/* Not by making the call, which a filter of our own may answer. True if we cannot tell. */
static bool has_uretprobe_call(void)
{
	AUTO(file) FILE *symbols = fopen("/proc/kallsyms", "re");
	AUTO(free) char *line = NULL;

	for (size_t size = 0; symbols && getline(&line, &size, symbols) > 0;)
		if (strstr(line, " __x64_sys_uretprobe\n"))
			return true;
	return !line;
}

/*
 * From 6.11, a return probe makes a system call in the target. "seccomp: passthrough uretprobe
 * systemcall without filtering" made that harmless.
 */
bool hazard_return_probes_can_kill(void)
{
#ifdef __x86_64__
	static const bool may_have_call = true;
#else
	static const bool may_have_call = false;
#endif
	static _Atomic int can_kill = -1;

	if (can_kill < 0)
		can_kill =
			may_have_call && !uretprobe_call_passes_filters() && has_uretprobe_call();
	return can_kill;
}
