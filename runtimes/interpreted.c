#include "runtimes/interpreted.h"

#include "base/alloc.h"

void interpreted_place_by_code(struct runtime_stack *stack, const uint16_t *loops, size_t nr_loops,
			       bool is_whole)
{
	size_t nr_anchors = 0, next = 0;

	for (size_t i = 0; i < stack->nr_entries; i++)
		nr_anchors += stack->entries[i].kind == RUNTIME_ANCHOR;

	/*
	 * The innermost may have no call yet, or none any more, and is then at most one frame from
	 * the leaf. Only counting from the root can tell.
	 */
	bool may_be_idle = nr_loops && loops[0] <= 1, sure = !may_be_idle;

	if (is_whole && !(stack->flags & RUNTIME_CUT)) {
		next = may_be_idle && nr_loops == nr_anchors + 1;
		sure = nr_loops - next == nr_anchors;
	} else if (!(stack->flags & RUNTIME_CUT)) {
		sure &= nr_loops <= nr_anchors;
	}
	if (!sure)
		stack->flags |= RUNTIME_UNSURE;
	for (size_t i = 0; i < stack->nr_entries && next < nr_loops; i++)
		if (stack->entries[i].kind == RUNTIME_ANCHOR)
			stack->entries[i] =
				(struct runtime_entry){ 0, loops[next++], RUNTIME_IN_FRAME };
}

/* Takes over @symbol, which may be NULL. */
static void add_call(struct interpreted *interpreted, struct symbol *symbol, int32_t position)
{
	const struct runtime_module *module = interpreted->runtime->module;

	if (symbol && !symbol->is_qualified) {
		symbol_qualify(symbol, module->full_name ? module->full_name(symbol) : NULL);
		symbol->is_hidden = module->is_hidden && module->is_hidden(symbol);
	}
	if (symbol && symbol->is_hidden)
		symbol_unref(symbol);
	else
		interpreted->calls[interpreted->nr_calls++] =
			(struct interpreted_call){ symbol, position, .host = INTERPRETED_UNPLACED };
}

struct interpreted *interpreted_new(const struct runtime_stack *stack,
				    const struct symbols *symbols)
{
	const struct runtime *runtime = runtime_of_walker(stack->walker);

	if (!runtime)
		return NULL;

	struct interpreted *interpreted =
		xmalloc(sizeof(*interpreted) + stack->nr_entries * sizeof(*interpreted->calls));
	size_t anchored = 0;

	*interpreted = (struct interpreted){ .runtime = runtime,
					     .is_cut = stack->flags & RUNTIME_CUT,
					     .is_unsure = stack->flags & RUNTIME_UNSURE };
	for (size_t i = 0; i < stack->nr_entries; i++) {
		const struct runtime_entry *entry = &stack->entries[i];

		if (entry->kind == RUNTIME_CALL) {
			add_call(interpreted, symbols_hold(symbols, entry->value), entry->position);
			continue;
		}
		for (; anchored < interpreted->nr_calls; anchored++) {
			if (entry->kind != RUNTIME_ANCHOR)
				interpreted->calls[anchored].host = (uint16_t)entry->position;
			interpreted->calls[anchored].replaces = entry->kind == RUNTIME_IN_FRAME;
		}
	}
	if (interpreted->nr_calls)
		return interpreted;
	free(interpreted);
	return NULL;
}

void interpreted_free(struct interpreted *interpreted)
{
	for (size_t i = 0; interpreted && i < interpreted->nr_calls; i++)
		symbol_unref(interpreted->calls[i].symbol);
	free(interpreted);
}

uint64_t interpreted_hash(const struct interpreted *interpreted, uint64_t seed)
{
	if (!interpreted)
		return seed;
	return hash_bytes(interpreted->calls, interpreted->nr_calls * sizeof(*interpreted->calls),
			  hash_combine(seed, interpreted->is_cut * 2 + interpreted->is_unsure));
}

/* A whole native stack that lacks the frame of some call is not the one that the calls run on. */
static bool can_match(const struct interpreted *interpreted, size_t nr_native, enum stack_end end)
{
	return !interpreted->is_unsure &&
	       (end != STACK_WHOLE ||
		interpreted->calls[interpreted->nr_calls - 1].host < nr_native);
}

size_t interpreted_weave(const struct interpreted *interpreted, size_t first, size_t nr_native,
			 enum stack_end *end, struct woven_frame out[MAX_WOVEN_FRAMES])
{
	size_t nr_calls = interpreted ? interpreted->nr_calls : 0, call = 0, len = 0;
	bool is_cut = interpreted && interpreted->is_cut;

	if (interpreted && !can_match(interpreted, nr_native, *end)) {
		nr_native = 0;
		*end = STACK_STUCK;
	}
	for (size_t i = first; i < nr_native && !(is_cut && call == nr_calls); i++) {
		bool is_replaced = call < nr_calls && interpreted->calls[call].host == i &&
				   interpreted->calls[call].replaces;

		if (!is_replaced && !(interpreted && frame_set_has(&interpreted->hidden, i)))
			out[len++] = (struct woven_frame){ WOVEN_NATIVE, (uint32_t)i };
		while (call < nr_calls && interpreted->calls[call].host <= i)
			out[len++] = (struct woven_frame){ WOVEN_CALL, (uint32_t)call++ };
	}
	if (call < nr_calls && len)
		out[len++] = (struct woven_frame){ WOVEN_GAP };
	while (call < nr_calls)
		out[len++] = (struct woven_frame){ WOVEN_CALL, (uint32_t)call++ };
	if (is_cut)
		*end = STACK_TOO_DEEP;
	return len;
}
