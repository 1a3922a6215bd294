#include "capture/host.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/file.h"

static unsigned int parse_dotted(const char *text)
{
	unsigned long parts[3] = {};
	char *at = (char *)text;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		parts[i] = strtoul(at, &at, 10);
		if (*at++ != '.')
			break;
	}
	return HOST_VERSION(parts[0] & 0xff, parts[1] & 0xff, parts[2] & 0xffff);
}

unsigned int host_parse_version(const char *release, const char *version, const char *signature)
{
	/* Both distributions keep the patch level in the release at 0. */
	const char *debian = strstr(version, "Debian "), *ubuntu = strrchr(signature, ' ');

	if (debian)
		return parse_dotted(debian + strlen("Debian "));
	return parse_dotted(ubuntu ? ubuntu + 1 : release);
}

unsigned int host_version(void)
{
	AUTO(bytes) struct bytes signature = {};
	struct utsname name = {};
	struct error err;
	bool is_ubuntu =
		file_read(AT_FDCWD, "/proc/version_signature", 4096, &signature, &err) == 0;

	uname(&name);
	return host_parse_version(name.release, name.version,
				  is_ubuntu ? (char *)signature.items : "");
}

/*
 * From 5.19, hardened usercopy takes the vmalloc lock, which the interrupted code may hold. Fixed
 * by "mm: Fix copy_from_user_nofault()".
 */
bool host_can_freeze(unsigned int version)
{
	return (version >= HOST_VERSION(5, 19, 0) && version < HOST_VERSION(6, 1, 36)) ||
	       (version >= HOST_VERSION(6, 2, 0) && version < HOST_VERSION(6, 3, 10));
}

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
	unsigned int version = host_version();

	if (!has_either(CAP_PERFMON, CAP_SYS_ADMIN))
		return error_msg(
			err, -EPERM,
			"missing privileges: profiling needs root, or CAP_BPF and CAP_PERFMON; "
			"run it with sudo");
	if (version < HOST_VERSION(5, 10, 0))
		return error_msg(err, -EOPNOTSUPP, "Linux %u.%u is too old; use 5.10 or later",
				 version >> 24, (version >> 16) & 0xff);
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

int host_check_kernel(struct error *err)
{
	unsigned int version = host_version();
	unsigned int major = version >> 24, minor = (version >> 16) & 0xff;

	if (version < HOST_VERSION(5, 17, 0))
		return error_msg(err, -EOPNOTSUPP,
				 "Linux %u.%u cannot walk stacks in BPF; use Linux 6.1.36 or later",
				 major, minor);
	if (host_can_freeze(version))
		return error_msg(err, -EOPNOTSUPP,
				 "Linux %u.%u.%u can freeze when BPF reads a stack; "
				 "upgrade to 6.1.36, 6.3.10 or later",
				 major, minor, version & 0xffff);
	return 0;
}

int host_check_btf(struct error *err)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		return error_msg(err, -ENOENT,
				 "/sys/kernel/btf/vmlinux is missing; mount /sys, and use a kernel "
				 "built with CONFIG_DEBUG_INFO_BTF");
	return 0;
}

int host_check_bpf(struct error *err)
{
	return host_check_privileges(err) ?: host_check_kernel(err) ?: host_check_btf(err);
}
