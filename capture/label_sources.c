#include "capture/label_sources.h"

#include "base/clock.h"
#include "base/text.h"
#include "capture/seqlock.h"

#define LOOK_AGAIN_NS NS_PER_SEC
/* A look takes about a microsecond for each mapping, and is followed by a pause this long for each.
 */
#define PAUSE_NS_PER_MAPPING (200 * NS_PER_US)
/* With no more mappings than this, each sample may look while an index is awaited. */
#define FEW_MAPPINGS 64
#define FIRST_GO_WITH_SLICE 24

static struct label_source *ways_of(const struct probes *probes, const struct process *process)
{
	uint32_t set = set_of((uint64_t)process->pid, probes->nr_process_sets);

	return &probes->label_sources[(size_t)set * TABLE_WAYS];
}

static struct label_source *find(struct label_source *ways, const struct process_key *key)
{
	for (int way = 0; way < TABLE_WAYS; way++)
		if (same_process(&ways[way].key, key))
			return &ways[way];
	return NULL;
}

static void write_source(struct label_source *source, struct process_key key,
			 struct label_places places)
{
	seqlock_begin(&source->seq);
	source->key = key;
	source->places = places;
	seqlock_end(&source->seq);
}

static void add_places(const struct mapping *mapping, struct label_places *places)
{
	const struct index *index = mapping_index(mapping);
	const struct index_labels *file = index ? index_labels(index) : NULL;

	if (!file)
		return;

	uint64_t code_addr = mapping_address(mapping, file->code_off);

	if (file->go_labels && index_go_runtime(index) && !places->go_labels) {
		places->go_curg = file->go_curg;
		places->go_labels = file->go_labels;
		places->go_has_map = index_go_runtime(index)->release < FIRST_GO_WITH_SLICE;
	}
	if (file->tls_model && !places->tls_model && mapping_contains(mapping, code_addr)) {
		places->tls_model = (uint8_t)file->tls_model;
		places->tls_at = file->tls_at + (file->tls_model == TLS_LOCAL_EXEC ? 0 : code_addr);
	}
}

/* Files are indexed once a sample lands in them, which is seldom for so small a library. */
static bool is_worth_indexing(const char *name)
{
	return strcasestr(name, "otel") || strcasestr(name, "opentelemetry");
}

/* False if an index that is on its way may tell more. */
static bool find_places(struct processes *processes, const struct process *process,
			struct label_places *places)
{
	bool settled = true, has_glibc = false;

	space_for_each(span, process->space)
	{
		const char *name = strrchr(span->mapping->path, '/') ?: "";

		if (is_worth_indexing(name))
			processes_bind(processes, process, span->mapping);
		has_glibc |=
			text_starts_with(name, "/libc.so.6") || text_starts_with(name, "/libc-2.");
		settled &= !mapping_is_pending(span->mapping);
		add_places(span->mapping, places);
	}
	places->has_glibc_dtv = has_glibc;
	return settled;
}

void label_sources_update(struct probes *probes, struct processes *processes,
			  struct process *process, uint64_t now_ns)
{
	struct label_places places = {};

	if (now_ns < process->labels_due_ns || process->ended_ns != PROCESS_CURRENT ||
	    !process->key.pid)
		return;

	size_t count = process->space->nr_live;
	uint64_t pause_ns = count > FEW_MAPPINGS ? count * PAUSE_NS_PER_MAPPING : 0;
	bool settled = find_places(processes, process, &places);

	process->labels_due_ns = now_ns + MAX(pause_ns, settled ? LOOK_AGAIN_NS : 0);
	if (!places.go_labels && !places.tls_model) {
		label_sources_forget(probes, process);
		return;
	}

	struct label_source *ways = ways_of(probes, process);
	struct label_source *source = find(ways, &process->key);

	if (source && memcmp(&source->places, &places, sizeof(places)) == 0)
		return;
	source = source					     ?:
			 find(ways, &(struct process_key){}) ?:
							       &ways[mix(0, now_ns) % TABLE_WAYS];
	write_source(source, process->key, places);
	*probes->has_label_sources = true;
}

void label_sources_forget(struct probes *probes, const struct process *process)
{
	struct label_source *source = find(ways_of(probes, process), &process->key);

	if (source && process->key.pid)
		write_source(source, (struct process_key){}, (struct label_places){});
}
