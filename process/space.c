#include "process/space.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/vec.h"

struct span_list {
	struct span **items;
	size_t len, cap;
};

static bool collect(struct itree_node *node, void *list)
{
	vec_push((struct span_list *)list, (struct span *)node);
	return false;
}

static struct span_list overlapping(const struct space *space, uint64_t start, uint64_t end)
{
	struct span_list list = {};

	itree_find(&space->spans, start, end, collect, &list);
	return list;
}

static void add_span(struct space *space, struct mapping *mapping, uint64_t start, uint64_t end,
		     uint64_t until_ns)
{
	if (start >= end)
		return;

	struct span *span = xmalloc(sizeof(*span));

	*span = (struct span){ { .start = start, .end = end }, until_ns, mapping_ref(mapping) };
	itree_insert(&space->spans, &span->node);
	space->has_heap_library |= mapping->is_heap_library;
	/*
	 * An injected copy is in a memfd, and stays there idle once the injection has been undone.
	 */
	space->preloads_heap_library |=
		mapping->is_heap_library && !text_starts_with(mapping->path, "/memfd:");
	space->may_generate_code |= mapping->may_be_generated;
	if (until_ns == SPAN_LIVE && mapping_jit_dump_pid(mapping)) {
		mapping_unref(space->jit_dump);
		space->jit_dump = mapping_ref(mapping);
	}
	++*(until_ns == SPAN_LIVE ? &space->nr_live : &space->nr_retired);
}

static void remove_span(struct space *space, struct span *span)
{
	itree_remove(&space->spans, &span->node);
	--*(span->until_ns == SPAN_LIVE ? &space->nr_live : &space->nr_retired);
	mapping_unref(span->mapping);
	free(span);
}

struct space *space_new(void)
{
	struct space *space = xcalloc(1, sizeof(*space));

	space->refs = 1;
	return space;
}

struct space *space_ref(struct space *space)
{
	space->refs++;
	return space;
}

void space_unref(struct space *space)
{
	if (!space || --space->refs)
		return;
	while (space->spans.root)
		remove_span(space, (struct span *)space->spans.root);
	mapping_unref(space->jit_dump);
	free(space->exe_path);
	free(space);
}

void space_unshare(struct space **space)
{
	struct space *shared = *space;

	if (shared->refs == 1)
		return;

	struct space *own = space_new();
	struct span_list all = overlapping(shared, 0, UINT64_MAX);

	vec_for_each(it, &all)
		add_span(own, (*it)->mapping, (*it)->node.start, (*it)->node.end, (*it)->until_ns);
	vec_fini(&all);
	own->remapped_ns = shared->remapped_ns;
	own->exe_path = shared->exe_path ? xstrdup(shared->exe_path) : NULL;
	own->complete = shared->complete;
	own->lacks_mappings = shared->lacks_mappings;
	own->saw_exec = shared->saw_exec;
	own->is_ignored = shared->is_ignored;
	own->unsure_from_ns = shared->unsure_from_ns;
	own->unsure_until_ns = shared->unsure_until_ns;
	own->has_heap_library |= shared->has_heap_library;
	own->preloads_heap_library |= shared->preloads_heap_library;
	shared->refs--;
	*space = own;
}

static bool is_live(struct itree_node *node, void *unused)
{
	return ((struct span *)node)->until_ns == SPAN_LIVE;
}

bool space_map(struct space *space, struct mapping *mapping)
{
	const struct mapping_info *info = &mapping->info;
	uint64_t at = info->start;
	bool remapped = false;
	struct span *old;

	while ((old = (struct span *)itree_find(&space->spans, at, info->end, is_live, NULL))) {
		uint64_t start = MAX(old->node.start, at), end = MIN(old->node.end, info->end);

		/* A JIT's memory is reported again at each mprotect, and is the same as ever. */
		if (old->mapping->kind != MAPPING_ANON || mapping->kind != MAPPING_ANON) {
			add_span(space, old->mapping, old->node.start, start, SPAN_LIVE);
			add_span(space, old->mapping, start, end, info->mapped_ns);
			add_span(space, old->mapping, end, old->node.end, SPAN_LIVE);
			remove_span(space, old);
			space->remapped_ns = info->mapped_ns;
			remapped = mapping->replaced_code = true;
			continue;
		}
		add_span(space, mapping, at, start, SPAN_LIVE);
		at = end;
		if (at == info->end)
			break;
	}
	add_span(space, mapping, at, info->end, SPAN_LIVE);
	return remapped;
}

void space_fill(struct space *space, struct mapping *mapping)
{
	const struct mapping_info *info = &mapping->info;

	/* Neighbouring anonymous mappings merge, so an event may cover only part of one. */
	if (mapping->kind == MAPPING_ANON) {
		uint64_t at = info->start;

		for (struct span *s; (s = space_next(space, at)) && s->node.start < info->end;) {
			add_span(space, mapping, at, s->node.start, SPAN_LIVE);
			at = s->node.end;
		}
		add_span(space, mapping, at, info->end, SPAN_LIVE);
	} else if (!itree_find(&space->spans, info->start, info->end, is_live, NULL)) {
		add_span(space, mapping, info->start, info->end, SPAN_LIVE);
	}
}

void space_doubt(struct space *space, uint64_t from_ns, uint64_t until_ns)
{
	if (!space->unsure_until_ns)
		space->unsure_from_ns = from_ns;
	space->unsure_until_ns = until_ns;
}

static bool bears_out(const struct mapping *listed, const struct span *span)
{
	const struct mapping *mapping = span->mapping;
	uint64_t start = span->node.start;

	/* Where libraries take turns, the same one may have gone and come back. */
	if (!listed || !mapping_contains(listed, start) || listed->info.end < span->node.end ||
	    mapping->replaced_code || listed->kind != mapping->kind)
		return false;
	/* Not by the device, which perf and /proc can number differently. */
	return mapping->kind != MAPPING_FILE ||
	       (listed->info.ino == mapping->info.ino &&
		mapping_raw_off(listed, start) == mapping_raw_off(mapping, start));
}

bool space_verify(struct space *space, struct mapping *const *mappings, size_t count,
		  uint64_t read_ns)
{
	struct span_list all = overlapping(space, 0, UINT64_MAX);
	uint64_t from_ns = space->unsure_from_ns, until_ns = MIN(space->unsure_until_ns, read_ns);
	size_t at = 0;
	bool remapped = false;

	vec_for_each(it, &all) {
		struct span *span = *it;
		uint64_t mapped_ns = span->mapping->info.mapped_ns;

		while (at < count && mappings[at]->info.end <= span->node.start)
			at++;
		if (span->until_ns <= from_ns || mapped_ns >= until_ns ||
		    (span->until_ns == SPAN_LIVE &&
		     bears_out(at < count ? mappings[at] : NULL, span)))
			continue;
		space->nr_live -= span->until_ns == SPAN_LIVE;
		space->nr_retired += span->until_ns == SPAN_LIVE;
		span->until_ns = from_ns;
		space->remapped_ns = MAX(space->remapped_ns, from_ns);
		remapped = true;
	}
	vec_fini(&all);
	for (size_t i = 0; i < count; i++)
		mappings[i]->info.mapped_ns = until_ns;
	space->unsure_from_ns = read_ns;
	if (space->unsure_until_ns <= read_ns)
		space->unsure_from_ns = space->unsure_until_ns = 0;
	return remapped;
}

/* With @repeats_only, just those whose file is also that of the span before. */
static void thin_out(struct space *space, size_t most, bool repeats_only)
{
	struct span_list all = overlapping(space, 0, UINT64_MAX);
	uint64_t last_key = 0;

	vec_for_each(it, &all) {
		uint64_t key = mapping_file_key((*it)->mapping);

		if (space_nr_spans(space) > most && (*it)->until_ns == SPAN_LIVE &&
		    !(*it)->mapping->bound_ns && (key == last_key || !repeats_only))
			remove_span(space, *it);
		last_key = key;
	}
	vec_fini(&all);
}

size_t space_thin(struct space *space, size_t most)
{
	size_t before = space_nr_spans(space);

	if (before > most)
		thin_out(space, most, true);
	if (space_nr_spans(space) > most)
		thin_out(space, most, false);
	space->lacks_mappings |= space_nr_spans(space) < before;
	return before - space_nr_spans(space);
}

void space_prune(struct space *space, uint64_t time_ns)
{
	/* Each process that shares it asks. */
	if (!space->nr_retired || space->pruned_ns == time_ns)
		return;
	space->pruned_ns = time_ns;

	struct span_list all = overlapping(space, 0, UINT64_MAX);

	vec_for_each(it, &all)
		if ((*it)->until_ns < time_ns)
			remove_span(space, *it);
	vec_fini(&all);
}

static bool held_at(struct itree_node *node, void *time_ns)
{
	const struct span *span = (struct span *)node;
	uint64_t at = *(uint64_t *)time_ns;

	return span->mapping->info.mapped_ns <= at && at < span->until_ns;
}

struct span *space_find(const struct space *space, uint64_t addr, uint64_t time_ns)
{
	struct span *span =
		(struct span *)itree_find(&space->spans, addr, addr + 1, held_at, &time_ns);

	if (span && !space_is_sure_at(space, time_ns) &&
	    span->mapping->info.mapped_ns < space->unsure_until_ns)
		return NULL;
	return span;
}

struct earliest {
	uint64_t after_ns, found_ns;
};

static bool note_earliest(struct itree_node *node, void *ctx)
{
	struct earliest *earliest = ctx;
	uint64_t until_ns = ((struct span *)node)->until_ns;

	if (until_ns > earliest->after_ns)
		earliest->found_ns = MIN(earliest->found_ns, until_ns);
	return false;
}

uint64_t space_remapped_at(const struct space *space, uint64_t addr, uint64_t after_ns)
{
	struct earliest earliest = { after_ns, SPAN_LIVE };

	if (space->remapped_ns > after_ns)
		itree_find(&space->spans, addr, addr + 1, note_earliest, &earliest);
	return earliest.found_ns;
}

struct span *space_next(const struct space *space, uint64_t addr)
{
	return (struct span *)itree_find(&space->spans, addr, UINT64_MAX, is_live, NULL);
}
