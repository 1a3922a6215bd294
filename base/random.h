/* Numbers that no profiled program can foresee. Not for secrets. */
#pragma once

#include <sys/random.h>

#include "base/clock.h"

/* Never blocks. Early in the boot, when the kernel has none to give, it is just the time. */
static inline uint64_t random_u64(void)
{
	uint64_t value;

	return getrandom(&value, sizeof(value), GRND_NONBLOCK) < 0 ? clock_mono_ns() : value;
}
