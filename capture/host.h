/* What this kernel and these privileges allow. Features are tried, whatever its version. */
#pragma once

#include "base/error.h"

bool host_has_capability(unsigned int capability);
/* Fails, with the remedy, if we cannot profile here at all. */
MUST_CHECK int host_check(struct error *err);
/*
 * Fails if we cannot use BPF or, unless we @trust_kernel, must not. Lockdown shows only when the
 * programs are loaded.
 */
MUST_CHECK int host_check_bpf(bool trust_kernel, struct error *err);
/* Its parts. */
MUST_CHECK int host_check_privileges(struct error *err);
MUST_CHECK int host_check_kernel(bool trust_kernel, struct error *err);
MUST_CHECK int host_check_btf(struct error *err);
/* Fails if profiles will be poorer for want of a capability, and names each with its cost. */
MUST_CHECK int host_check_capabilities(struct error *err);

/* Goes ahead of the reason. */
#define HOST_WITHOUT_BPF \
	"perf copies the stacks, which costs more, and only Go's heaps can be profiled"
