/*
 * Work that only moved is not growth. Each function that one side lacks has an anchor in each of
 * its stacks: the nearest caller that both sides have. A new function is excused the part of its
 * total that did not add to its anchor's. With pairing, self values that moved between such a
 * function and its anchor, as inlining moves them, are excused too.
 */
#include "report/diff/gate.h"

#include <math.h>

#include "base/alloc.h"

#define NONE UINT32_MAX

struct moves {
	double new_total, new_self, old_self; /* of the functions that this one anchors */
	double excused_total, excused_self;
	size_t last_as_anchor, last_excused; /* stacks, plus one */
};

static bool is_only_on(const struct diff *diff, uint32_t frame, enum side side)
{
	return amounts_only_on(&diff->functions[frame].total, side);
}

static void note_moves(const struct diff *diff, size_t index, struct moves *moves)
{
	struct stack_view stack = stacks_get(&diff->stacks, index);
	const double *value = diff->stacks.amounts.items[index].value;
	uint32_t anchor = NONE, leaf = stack.frames[stack.len - 1];

	for (const uint32_t *frame = stack.frames; frame < stack.frames + stack.len; frame++) {
		if (!is_only_on(diff, *frame, AFTER)) {
			anchor = is_only_on(diff, *frame, BEFORE) ? anchor : *frame;
		} else if (anchor != NONE && moves[anchor].last_as_anchor != index + 1) {
			moves[anchor].new_total += value[AFTER];
			moves[anchor].last_as_anchor = index + 1;
		}
	}
	if (anchor != NONE && anchor != leaf) {
		moves[anchor].new_self += value[AFTER];
		moves[anchor].old_self += value[BEFORE];
	}
}

static double share_of(double part, double whole)
{
	return whole > 0 ? fmin(fmax(part / whole, 0), 1) : 0;
}

static void excuse_new_functions(const struct diff *diff, size_t index, struct moves *moves)
{
	struct stack_view stack = stacks_get(&diff->stacks, index);
	double value = diff->stacks.amounts.items[index].value[AFTER];
	uint32_t anchor = NONE;

	for (size_t at = 0; value && at < stack.len; at++) {
		struct moves *it = &moves[stack.frames[at]];

		if (!is_only_on(diff, stack.frames[at], AFTER))
			anchor = stack.frames[at];
		if (anchor == NONE || anchor == stack.frames[at])
			continue;

		const struct function_change *caller = &diff->functions[anchor];

		if (it->last_excused != index + 1)
			it->excused_total += value * (1 - share_of(amounts_change(&caller->total),
								   moves[anchor].new_total));
		it->last_excused = index + 1;
		if (at + 1 == stack.len)
			it->excused_self += value * share_of(-amounts_change(&caller->self),
							     moves[anchor].new_self);
	}
}

static bool is_over(struct amounts amounts, double excused, double limit)
{
	amounts.value[BEFORE] += excused;
	return amounts_change(&amounts) > limit && !amounts_within_noise(&amounts);
}

bool gate_check(const struct diff *diff, double share, struct sheet *sheet)
{
	size_t count = diff->stacks.frames.all.len;
	double limit = share * fabs(sheet->total);
	AUTO(free) struct moves *moves = xcalloc(count, sizeof(*moves));
	AUTO(free) bool *by_self = xcalloc(count, sizeof(bool));
	AUTO(free) bool *by_either = xcalloc(count, sizeof(bool));
	AUTO(frame_stack) struct frame_stack culprits = {};
	uint32_t worst = NONE;

	for (size_t i = 0; i < diff->stacks.amounts.len; i++)
		note_moves(diff, i, moves);
	for (size_t i = 0; i < diff->stacks.amounts.len; i++)
		excuse_new_functions(diff, i, moves);
	for (size_t id = 0; id < count; id++) {
		const struct function_change *it = &diff->functions[id];

		by_self[id] = is_over(it->self,
				      diff->pairs ? moves[id].excused_self + moves[id].old_self : 0,
				      limit);
		by_either[id] = by_self[id] || is_over(it->total, moves[id].excused_total, limit);
	}

	/* A caller is named only for growth that no function below it accounts for. */
	AUTO(free) struct amounts *own = diff_attribute(diff, by_either);

	for (uint32_t id = 0; id < count; id++) {
		if (!by_either[id])
			continue;
		if (by_self[id] || is_over(own[id], 0, limit))
			vec_push(&culprits, id);
		if (worst == NONE || amounts_change(&own[id]) > amounts_change(&own[worst]))
			worst = id;
	}
	if (!culprits.len && worst != NONE)
		vec_push(&culprits, worst);
	diff_list(diff, &culprits, "over_limit", "Over the limit", sheet);
	return culprits.len;
}
