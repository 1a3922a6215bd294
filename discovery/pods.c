#include "discovery/pods.h"

#include "base/hash.h"
#include "base/log.h"

#define SWEEPS_KEPT 3

struct entry {
	struct pod *pod;
	uint64_t listing; /* in force when it was last put */
	unsigned int sweeps;
};

static uint64_t key_of(const char *uid)
{
	return hash_bytes(uid, strlen(uid), 0);
}

bool pods_put(struct pods *pods, struct pod *pod)
{
	struct entry *entry = map_get(&pods->by_uid, key_of(pod->uid));

	if (!entry && pods->by_uid.len >= PODS_MAX) {
		log_warn("this node has over %d pods; %s/%s goes without their labels", PODS_MAX,
			 pod->namespace, pod->name);
		pod_free(pod);
		return false;
	}
	if (!entry) {
		entry = xcalloc(1, sizeof(*entry));
		map_put(&pods->by_uid, key_of(pod->uid), entry);
	}

	AUTO(pod) struct pod *old = entry->pod;

	*entry = (struct entry){ .pod = pod, .listing = pods->listing };
	if (old)
		pod_inherit(pod, old);
	return !old || !pod_equal(pod, old);
}

void pods_begin_list(struct pods *pods)
{
	pods->listing++;
}

void pods_end_list(struct pods *pods)
{
	map_for_each(slot, &pods->by_uid) {
		struct entry *entry = slot->ptr;

		entry->pod->deleted |= entry->listing != pods->listing;
	}
}

static void entry_free(struct entry *entry)
{
	pod_free(entry->pod);
	free(entry);
}

static bool keep_entry(struct map_slot *slot, void *unused)
{
	struct entry *entry = slot->ptr;

	if (!entry->pod->deleted || ++entry->sweeps < SWEEPS_KEPT)
		return true;
	entry_free(entry);
	return false;
}

void pods_sweep(struct pods *pods)
{
	map_filter(&pods->by_uid, keep_entry, NULL);
}

const struct pod *pods_find(const struct pods *pods, const char *uid, const char *container_id)
{
	struct entry *entry = *uid ? map_get(&pods->by_uid, key_of(uid)) : NULL;

	if (entry || !*container_id)
		return entry ? entry->pod : NULL;
	map_for_each(slot, &pods->by_uid) {
		entry = slot->ptr;
		if (pod_container(entry->pod, container_id))
			return entry->pod;
	}
	return NULL;
}

bool pods_any(const struct pods *pods, bool (*test)(const struct pod *pod, const void *ctx),
	      const void *ctx)
{
	map_for_each(slot, &pods->by_uid)
		if (test(((struct entry *)slot->ptr)->pod, ctx))
			return true;
	return false;
}

void pods_fini(struct pods *pods)
{
	map_for_each(slot, &pods->by_uid)
		entry_free(slot->ptr);
	map_fini(&pods->by_uid);
}
