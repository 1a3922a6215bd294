#include "capture/window.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/memory.h"

/* Only the first few thousand stacks on a CPU get a count slot, and so can come again by hash. */
#define MAX_ALIASES 16384
#define FEW_STACKS 64
#define MAX_SHARED_BYTES ((size_t)16 << 20)
#define SHARED_TOTAL_BYTES 2048 /* with the process that it may keep */
/* What each tally comes to need: a row, and a place in larger tables. */
#define CLOSING_BYTES \
	(3 * sizeof(struct window_row) / 2 + 2 * sizeof(struct map_slot) + sizeof(struct tally *))

struct window *window_new(uint32_t epoch, uint64_t start_ns)
{
	struct window *window = xcalloc(1, sizeof(*window));

	window->epoch = epoch;
	window->start_ns = start_ns;
	return window;
}

void window_free(struct window *window)
{
	if (!window)
		return;
	vec_for_each(tally, &window->in_order)
		trace_unref((*tally)->trace);
	vec_for_each(row, &window->rows)
		trace_unref(row->trace);
	vec_fini(&window->rows);
	vec_fini(&window->in_order);
	map_fini(&window->tallies);
	map_fini(&window->aliases);
	map_fini(&window->stacks_by_user);
	map_fini(&window->copies);
	arena_fini(&window->arena);
	free(window);
}

static void repeat(struct tally *tally, uint64_t count, uint64_t bytes, uint64_t time_ns)
{
	tally->repeats.count += count;
	tally->repeats.bytes += bytes;
	tally->sources++;
	tally->last_ns = MAX(tally->last_ns, time_ns);
}

/* The hottest stacks come first, so a window's start must not depend on what else holds memory. */
static bool has_room(const struct window *window, enum memory_use use)
{
	return window->trace_bytes + window->arena.total <
		       memory_share(UINT64_MAX, SHARE_FIRST_STACKS) ||
	       memory_has_room(use, window->tallies.len * CLOSING_BYTES);
}

/* When memory is short, those that have few stacks go on at the cost of those that have many. */
static bool takes_from_reserve(struct window *window, const struct trace_head *head, size_t bytes)
{
	if (map_get_num(&window->stacks_by_user, trace_user_of(head)) >= FEW_STACKS ||
	    window->reserve_used >= memory_share(UINT64_MAX, SHARE_STACK_RESERVE))
		return false;
	window->reserve_used += bytes;
	return true;
}

struct tally *window_find(const struct window *window, uint64_t hash)
{
	return map_get(&window->tallies, hash) ?: map_get(&window->aliases, hash);
}

static struct tally *add_tally(struct window *window, uint64_t hash, const struct trace_head *head)
{
	struct tally *tally = arena_alloc(&window->arena, sizeof(*tally));

	*tally = (struct tally){ .first = { head->count, head->bytes }, .first_ns = head->time_ns };
	map_put(&window->tallies, hash, tally);
	vec_push(&window->in_order, tally);
	window->nr_unfinished++;
	return tally;
}

static uint64_t shared_total_hash(const struct trace_head *head)
{
	uint64_t hash = hash_combine(head->cgroup, (uint64_t)head->phase << 32 | head->kind << 16 |
							   (head->flags & TRACE_WAIT_MASK));

	return hash_bytes(head->thread_name, NAME_SIZE, hash_bytes(head->comm, NAME_SIZE, hash));
}

static bool may_add(const struct window *window, enum tally_scope scope)
{
	/* The last resort has a part of its own, since freed memory can stay resident. */
	if (scope == TALLY_SHARED_TOTAL)
		return window->nr_shared_totals * SHARED_TOTAL_BYTES <
		       memory_share(MAX_SHARED_BYTES, SHARE_SHARED_TOTALS);
	if (scope == TALLY_PROCESS_TOTAL)
		return window->tallies.len < (size_t)2 * WINDOW_MAX_TALLIES &&
		       has_room(window, MEMORY_FOR_TOTALS);
	return window->tallies.len < WINDOW_MAX_TALLIES && has_room(window, MEMORY_FOR_COUNTS);
}

/* Dropping these samples would raise the share of every stack that was kept. */
static struct tally *add_to_total(struct window *window, const struct trace_head *head)
{
	uint64_t shared = shared_total_hash(head);
	uint64_t own = hash_bytes(&head->process, sizeof(head->process), shared);
	/* Blocks in use come and go with their process, and labels mostly with the cgroup. */
	bool may_share = window->may_share && head->cgroup && head->kind != SAMPLE_ALLOC &&
			 head->kind != SAMPLE_DEATH;
	bool is_own = !may_share || map_get(&window->tallies, own) ||
		      may_add(window, TALLY_PROCESS_TOTAL);
	enum tally_scope scope = is_own ? TALLY_PROCESS_TOTAL : TALLY_SHARED_TOTAL;
	struct tally *known = map_get(&window->tallies, is_own ? own : shared), *added = NULL;

	if (known) {
		repeat(known, head->count, head->bytes, head->time_ns);
	} else if (may_add(window, scope)) {
		added = add_tally(window, is_own ? own : shared, head);
		added->scope = scope;
		window->nr_shared_totals += !is_own;
	} else {
		window->lost++;
		return NULL;
	}
	/* A copy's hash comes again only with a block that is in use. */
	if (window->aliases.len < MAX_ALIASES &&
	    (head->end != STACK_COPIED || head->kind == SAMPLE_ALLOC))
		map_put(&window->aliases, head->hash, known ?: added);
	return added;
}

struct tally *window_add(struct window *window, const struct trace_head *head)
{
	struct tally *tally = window_find(window, head->hash);

	if (tally) {
		repeat(tally, head->count, head->bytes, head->time_ns);
		return NULL;
	}
	if (!may_add(window, TALLY_STACK) &&
	    !takes_from_reserve(window, head, sizeof(*tally) + CLOSING_BYTES))
		return add_to_total(window, head);
	return add_tally(window, head->hash, head);
}

/*
 * A reference to @trace, or to an equal one that the window has; NULL if there is no room for it.
 */
static struct trace *admit(struct window *window, struct trace *trace, bool fits)
{
	bool is_shared = trace->copied || trace->head.end == STACK_COARSENED;
	uint64_t user = trace_user_of(&trace->head);
	uint64_t content = is_shared ? trace_content_hash(trace) : 0;
	struct trace *same = is_shared ? map_get(&window->copies, content) : NULL;

	if (same)
		return trace_ref(same);
	if (!fits)
		return NULL;
	if (is_shared)
		map_put(&window->copies, content, trace);
	window->trace_bytes += trace_size(trace);
	map_put_num(&window->stacks_by_user, user, map_get_num(&window->stacks_by_user, user) + 1);
	return trace_ref(trace);
}

static struct trace *admit_coarsened(struct window *window, const struct trace *trace,
				     bool keep_leaf)
{
	struct trace *coarse = trace_coarsen(trace, keep_leaf);
	struct trace *kept =
		admit(window, coarse, !keep_leaf || has_room(window, MEMORY_FOR_LEAVES));

	trace_unref(coarse);
	return kept;
}

static struct trace *admit_what_fits(struct window *window, struct trace *trace)
{
	/* Nothing is saved on one that is held elsewhere, or has no frames. */
	bool fits = trace->refs > 1 || (!trace->head.nr_kernel && !trace->head.nr_user) ||
		    has_room(window, MEMORY_FOR_STACKS);
	struct trace *kept = admit(window, trace, fits);

	if (!kept && takes_from_reserve(window, &trace->head, trace_size(trace)))
		kept = admit(window, trace, true);
	return kept					    ?:
		       admit_coarsened(window, trace, true) ?:
							      admit_coarsened(window, trace, false);
}

void window_set_trace(struct window *window, struct tally *tally, struct trace *trace)
{
	if (tally->scope != TALLY_STACK) {
		tally->trace = trace_coarsen(trace, false);
		tally->trace->copied = false; /* unlike a copy, it has repeats */
		tally->trace->is_shared = tally->scope == TALLY_SHARED_TOTAL;
	} else {
		tally->trace = admit_what_fits(window, trace);
	}
	trace_unref(trace);
	window->nr_unfinished--;
}

void window_drain_counts(struct window *window, struct count_slot *slots, size_t nr_slots)
{
	for (struct count_slot *slot = slots; slot < slots + nr_slots; slot++) {
		if (!slot->hash)
			continue;

		struct tally *tally = window_find(window, slot->hash);

		if (tally)
			repeat(tally, slot->count, slot->bytes, slot->last_ns);
		else
			window->lost += slot->count / COUNT_ONE;
		*slot = (struct count_slot){};
	}
}

void window_add_row(struct window *window, struct window_row row)
{
	trace_ref(row.trace);
	vec_push(&window->rows, row);
}

static uint64_t weight_of(const struct window_row *row)
{
	return (row->taken.bytes + row->in_use.bytes) ?: row->taken.count;
}

static int heaviest_first(const void *left, const void *right)
{
	return COMPARE(weight_of(right), weight_of(left));
}

void window_sort_rows(struct window *window)
{
	vec_sort(&window->rows, heaviest_first);
}

void window_doubt_since(struct window *window, uint64_t from_ns)
{
	vec_for_each(tally, &window->in_order)
		(*tally)->unsure |= (*tally)->first_ns >= from_ns;
}

static bool awaits_name(const struct tally *tally, struct processes *processes,
			struct give_up give_up)
{
	const struct trace *trace = tally->trace;
	struct process *process = trace->process;

	/* The kernel went on counting the stack after events were lost. */
	if (process->is_wanted && !space_is_sure_at(process->space, tally->last_ns))
		processes_load_as_of(processes, process, tally->last_ns);
	if (process->loading && process->load_started_ns > give_up.process_ns)
		return true;
	for (size_t i = 0; i < trace->nr_mappings; i++)
		if (mapping_is_pending(trace->mappings[i]) &&
		    trace->mappings[i]->bound_ns > give_up.index_ns)
			return true;
	return false;
}

bool window_awaits_names(struct window *window, struct processes *processes, struct give_up give_up)
{
	for (; window->next_to_name < window->in_order.len; window->next_to_name++)
		if (awaits_name(window->in_order.items[window->next_to_name], processes, give_up))
			return true;
	return false;
}

/* The repeats that may have come after a remapping. */
static struct amount repeats_in_doubt(const struct tally *tally, uint64_t cpu_period_ns)
{
	const struct trace *trace = tally->trace;

	if (tally->last_ns < trace->doubt_ns)
		return (struct amount){};
	if (trace->head.kind != SAMPLE_CPU)
		return tally->repeats;

	/* Each CPU's clock can have ticked only so often since. */
	uint64_t ticks = (tally->last_ns - trace->doubt_ns) / cpu_period_ns + 2;

	return (struct amount){ MIN(tally->repeats.count, ticks * tally->sources * COUNT_ONE) };
}

static void check_repeats(const struct tally *tally)
{
	struct trace *trace = tally->trace;
	const struct space *space = trace->process->space;

	trace_check_remaps(trace);
	if (trace->head.nr_user && !space_is_sure_at(space, tally->last_ns)) {
		trace->doubt_ns = MIN(trace->doubt_ns, space->unsure_from_ns);
		trace->frames_beyond_doubt = 0;
	}
}

void window_make_rows(struct window *window, uint64_t cpu_period_ns)
{
	vec_for_each(next, &window->in_order) {
		const struct tally *tally = *next;

		if (tally->trace->head.kind >= NR_SAMPLE_KINDS) {
			window->has_deaths |= tally->trace->head.kind == SAMPLE_DEATH;
			if (!tally->trace->copied)
				check_repeats(tally);
			continue;
		}
		if (tally->unsure && tally->trace->copied) {
			tally->trace->frames_beyond_doubt = 0;
			window_add_row(window,
				       (struct window_row){ tally->trace, true, tally->first });
			continue;
		}
		/* A copy has no repeats, and was walked with the mappings of its own moment. */
		if (!tally->trace->copied)
			check_repeats(tally);

		struct amount doubted = repeats_in_doubt(tally, cpu_period_ns);
		struct amount sure = { tally->first.count + tally->repeats.count - doubted.count,
				       tally->first.bytes + tally->repeats.bytes - doubted.bytes };

		window_add_row(window, (struct window_row){ tally->trace, false, sure,
							    .last_ns = tally->last_ns });
		if (doubted.count)
			window_add_row(window, (struct window_row){ tally->trace, true, doubted });
	}
}
