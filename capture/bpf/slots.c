#include "capture/bpf/slots.h"

#include <stdbool.h>

#include "base/clock.h"

static struct slot_head *way_of(const struct slots *slots, const struct process_key *key,
				uint64_t way)
{
	size_t nth = (size_t)set_of(key->pid, slots->nr_sets) * TABLE_WAYS + way % TABLE_WAYS;

	return (struct slot_head *)((char *)slots->first + nth * slots->slot_size);
}

void *slots_find(const struct slots *slots, const struct process_key *key)
{
	for (int way = 0; key->pid && way < TABLE_WAYS; way++)
		if (same_process(&way_of(slots, key, way)->key, key))
			return way_of(slots, key, way);
	return NULL;
}

/*
 * What is lost by overwriting the slot of @key: 0 if it is free, 1 for a family, 2 for a process.
 */
static int worth_of(const struct process_key *key)
{
	return !key->pid ? 0 : !key->start_ns ? 1 : 2;
}

void *slots_claim(const struct slots *slots, const struct process_key *key)
{
	struct slot_head *victim = slots_find(slots, key);

	if (victim)
		return victim;

	uint64_t first = mix(0, clock_mono_ns()) >> 32;

	victim = way_of(slots, key, first);
	for (int i = 1; i < TABLE_WAYS; i++)
		if (worth_of(&way_of(slots, key, first + i)->key) < worth_of(&victim->key))
			victim = way_of(slots, key, first + i);
	return worth_of(&victim->key) == 2 && worth_of(key) == 1 ? NULL : victim;
}
