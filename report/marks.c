#include "report/marks.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "store/incident.h"

struct sighting {
	const char *service, *version;
	uint64_t first_ns;
};

void marks_add_version(struct time_marks *marks, uint64_t time_ns, const char *service,
		       const char *version)
{
	vec_push(marks, (struct time_mark){ time_ns, false,
					    xasprintf("%s is now version %s", service, version) });
}

void marks_add_incidents(struct time_marks *marks, const struct selection *selection)
{
	vec_for_each(path, &selection->paths) {
		AUTO(incidents) struct incidents incidents = {};
		struct error ignored;

		if (incidents_list(*path, &incidents, &ignored) < 0)
			continue;
		vec_for_each(it, &incidents)
			if (selection_overlaps(selection, it->time_ns, 0) &&
			    selection_matches_labels(selection, &it->labels))
				vec_push(marks, (struct time_mark){
							it->time_ns, true,
							xasprintf("incident %" PRIu64 ": %s, %s",
								  it->id, incident_service(it),
								  incident_cause_text(it)) });
	}
}

static int by_service_and_time(const void *a, const void *b)
{
	const struct sighting *x = a, *y = b;

	return strcmp(x->service, y->service) ?: COMPARE(x->first_ns, y->first_ns);
}

/* A service's first version is no news, and nor are those that ran beside it from the start. */
static void add_versions(struct dataset *dataset)
{
	AUTO(interner) struct interner ids = {}; /* gives each service and version its index */
	VEC(struct sighting) seen = {};

	vec_for_each(profile, &dataset->profiles) {
		for (size_t i = 0; i < profile_nr_samples(*profile); i++) {
			struct profile_sample sample = profile_sample(*profile, i);
			const char *version =
				profile_sample_label(*profile, &sample, PROFILE_LABEL_VERSION);
			const struct time_slot *slot =
				version ? dataset_slot_of(dataset, *profile, &sample) : NULL;

			if (!slot)
				continue;

			const char *service =
				profile_sample_label(*profile, &sample, PROFILE_LABEL_SERVICE) ?:
												 "";
			uint64_t key = hash_bytes(version, strlen(version),
						  hash_bytes(service, strlen(service), 0));
			uint32_t id = interner_add(&ids, &key, sizeof(key));

			if (id >= seen.len)
				vec_push(&seen, (struct sighting){ service, version, UINT64_MAX });
			seen.items[id].first_ns = MIN(seen.items[id].first_ns, slot->start_ns);
		}
	}
	vec_sort(&seen, by_service_and_time);
	for (size_t i = 1, first = 0; i < seen.len; i++) {
		if (strcmp(seen.items[i].service, seen.items[first].service) != 0)
			first = i;
		if (seen.items[i].first_ns > seen.items[first].first_ns)
			marks_add_version(&dataset->marks, seen.items[i].first_ns,
					  seen.items[i].service, seen.items[i].version);
	}
	vec_fini(&seen);
}

static int earliest_first(const void *a, const void *b)
{
	return COMPARE(((const struct time_mark *)a)->time_ns,
		       ((const struct time_mark *)b)->time_ns);
}

void marks_add(struct dataset *dataset, const struct selection *selection)
{
	add_versions(dataset);
	marks_add_incidents(&dataset->marks, selection);
	vec_sort(&dataset->marks, earliest_first);
}
