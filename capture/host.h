/* What this kernel and these privileges allow. */
#pragma once

#include "base/error.h"

#define HOST_VERSION(major, minor, patch) ((unsigned int)(major) << 24 | (minor) << 16 | (patch))

/* The upstream version of a kernel, from its uname fields and, on Ubuntu, its signature. */
unsigned int host_parse_version(const char *release, const char *version, const char *signature);
unsigned int host_version(void);
/* Whether reading user memory from a sampling interrupt can deadlock a kernel of @version. */
bool host_can_freeze(unsigned int version);
bool host_has_capability(unsigned int capability);
/* Fails, with the remedy, if we cannot profile here at all. */
MUST_CHECK int host_check(struct error *err);
/* Fails if we cannot or must not use BPF. Lockdown shows only when the programs are loaded. */
MUST_CHECK int host_check_bpf(struct error *err);
/* Its parts. */
MUST_CHECK int host_check_privileges(struct error *err);
MUST_CHECK int host_check_kernel(struct error *err);
MUST_CHECK int host_check_btf(struct error *err);
/* Fails if profiles will be poorer for want of a capability, and names each with its cost. */
MUST_CHECK int host_check_capabilities(struct error *err);

/* Goes ahead of the reason. */
#define HOST_WITHOUT_BPF \
	"perf copies the stacks, which costs more, and only Go's heaps can be profiled"
