#include "agent/oneshot/loader_calls.h"

#include <asm/prctl.h>
#include <sys/syscall.h>

bool loader_calls_include(uint64_t call, uint64_t first_arg)
{
	/* Some ask about shadow stacks first; setting the thread pointer comes last. */
	if (call == SYS_arch_prctl)
		return first_arg != ARCH_SET_FS;
	return call == SYS_access || call == SYS_open || call == SYS_readlink || call == SYS_stat;
}
