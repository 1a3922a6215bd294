#include "capture/exclusions.h"

void exclusions_add(struct probes *probes, uint64_t key)
{
	__u64 *keys = probes->exclusions[set_of(key, NR_EXCLUSION_SETS)].keys;

	/* The newest goes first, and the oldest falls off the end. */
	for (uint64_t way = 0, moving = key; way < TABLE_WAYS; way++) {
		moving = __atomic_exchange_n(&keys[way], moving, __ATOMIC_RELAXED);
		if (moving == key)
			break;
	}
	*probes->has_exclusions = true;
}

void exclusions_clear(struct probes *probes)
{
	if (!*probes->has_exclusions)
		return;
	*probes->has_exclusions = false;
	memset(probes->exclusions, 0, NR_EXCLUSION_SETS * sizeof(*probes->exclusions));
}
