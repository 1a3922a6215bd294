#include "capture/bpf/label_sources.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "capture/bpf/seqlock.h"

#define LOOK_AGAIN_NS NS_PER_SEC
/* A search costs about a microsecond for each mapping, so it is followed by this pause for each. */
#define PAUSE_NS_PER_MAPPING (200 * NS_PER_US)
/* With no more mappings than this, each sample may look while an index is awaited. */
#define FEW_MAPPINGS 64
#define FIRST_GO_WITH_SLICE 24

struct label_search {
	struct process_attachment attachment;
	uint64_t due_ns; /* when to look at the process's files again */
	bool is_found;	 /* the last look, or a stack since, showed a file with labels */
};

static const struct attachment_kind label_search_kind = { free };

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

static bool has_any(const struct label_places *places)
{
	return places->go_labels || places->tls_model;
}

/* A library can be loaded, or get its index, just after a look. */
static bool shows_places(const struct trace *trace)
{
	struct label_places places = {};

	for (size_t i = 0; i < trace->nr_mappings; i++)
		add_places(trace->mappings[i], &places);
	return has_any(&places);
}

void label_sources_update(const struct walk_maps *maps, struct processes *processes,
			  const struct trace *trace)
{
	struct process *process = trace->process;
	uint64_t now_ns = trace->head.time_ns;
	struct label_search *search = process_attached(process, &label_search_kind);
	struct label_places places = {};

	if (!search)
		search = process_attach(process, &label_search_kind, xcalloc(1, sizeof(*search)));

	bool is_news = !search->is_found && shows_places(trace);

	if ((now_ns < search->due_ns && !is_news) || process->ended_ns != PROCESS_CURRENT ||
	    !process->key.pid)
		return;

	size_t count = process->space->nr_live;
	uint64_t pause_ns = count > FEW_MAPPINGS ? count * PAUSE_NS_PER_MAPPING : 0;
	bool settled = find_places(processes, process, &places);

	search->due_ns = now_ns + MAX(pause_ns, settled ? LOOK_AGAIN_NS : 0);
	search->is_found = is_news || has_any(&places);
	if (!has_any(&places)) {
		label_sources_forget(maps, process);
		return;
	}

	struct label_source *source = slots_claim(&maps->label_sources, &process->key);

	if (same_process(&source->key, &process->key) &&
	    memcmp(&source->places, &places, sizeof(places)) == 0)
		return;
	write_source(source, process->key, places);
	*maps->has_label_sources = true;
}

void label_sources_forget(const struct walk_maps *maps, const struct process *process)
{
	struct label_source *source = slots_find(&maps->label_sources, &process->key);

	if (source)
		write_source(source, (struct process_key){}, (struct label_places){});
}
