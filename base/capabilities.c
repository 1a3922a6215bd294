#include "base/capabilities.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

struct sets {
	struct __user_cap_header_struct header;
	struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
};

static int get_sets(struct sets *sets)
{
	*sets = (struct sets){ .header.version = _LINUX_CAPABILITY_VERSION_3 };
	return syscall(SYS_capget, &sets->header, sets->words) < 0 ? -errno : 0;
}

uint64_t capabilities_held(void)
{
	struct sets sets;

	if (get_sets(&sets) < 0)
		return 0;
	return sets.words[0].effective | (uint64_t)sets.words[1].effective << 32;
}

static int limit(uint64_t effective, uint64_t permitted)
{
	struct sets sets;
	int code = get_sets(&sets);

	if (code < 0)
		return code;
	for (size_t i = 0; i < ARRAY_SIZE(sets.words); i++) {
		struct __user_cap_data_struct *word = &sets.words[i];

		word->permitted &= (uint32_t)(permitted >> (32 * i));
		word->inheritable &= word->permitted;
		word->effective = word->permitted & (uint32_t)(effective >> (32 * i));
	}
	return syscall(SYS_capset, &sets.header, sets.words) < 0 ? -errno : 0;
}

int capabilities_use(uint64_t mask)
{
	return limit(mask, UINT64_MAX);
}

int capabilities_keep(uint64_t mask)
{
	return limit(mask, mask);
}
