#include "capture/bpf/exclusions.h"

void exclusions_add(const struct sample_maps *maps, uint64_t key)
{
	__u64 *keys = maps->exclusions[set_of(key, NR_EXCLUSION_SETS)].keys;

	/* The newest goes first, and the oldest falls off the end. */
	for (uint64_t way = 0, moving = key; way < TABLE_WAYS; way++) {
		moving = __atomic_exchange_n(&keys[way], moving, __ATOMIC_RELAXED);
		if (moving == key)
			break;
	}
	*maps->has_exclusions = true;
}

void exclusions_clear(const struct sample_maps *maps)
{
	if (!*maps->has_exclusions)
		return;
	*maps->has_exclusions = false;
	memset(maps->exclusions, 0, NR_EXCLUSION_SETS * sizeof(*maps->exclusions));
}
