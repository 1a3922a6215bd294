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
	/* An injected copy is in a memfd, and stays there idle once the injection has been undone.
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
			remapped = true;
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
	return (struct span *)itree_find(&space->spans, addr, addr + 1, held_at, &time_ns);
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
