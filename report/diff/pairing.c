/*
 * A stack's base is what is left of it without the functions that one side lacks. The evidence for
 * inlining is that the base gained about what such stacks lost, or lost about what they gained.
 */
#include "report/diff/pairing.h"

#include <math.h>

#include "base/alloc.h"

#define MAX_SEARCHED_DEPTH 512

/* The stacks of one side that have one base. */
struct family {
	struct amounts sum;
	uint32_t first, last; /* each plus one */
};

struct pairer {
	struct pairing *out;
	const struct stacks *stacks;
	uint32_t *next; /* by stack: the next of its family, plus one */
	struct frame_stack scratch;
};

static bool find_scratch(const struct pairer *p, uint32_t *index)
{
	return p->scratch.len && interner_find(&p->stacks->ids, p->scratch.items,
					       p->scratch.len * sizeof(uint32_t), index);
}

static void move(struct pairer *p, uint32_t from, uint32_t to, double amount)
{
	struct amounts *old = &p->out->amounts[from];
	double variance =
		old->variance * amount / (fabs(old->value[BEFORE]) + fabs(old->value[AFTER]));

	old->value[BEFORE] -= amount;
	old->variance -= variance;
	amounts_add(&p->out->amounts[to], &(struct amounts){ { [BEFORE] = amount }, variance });
	vec_push(&p->out->pairs, (struct pair){ from, to });
}

static bool is_lone(const struct amounts *amounts)
{
	return !amounts->value[BEFORE] || !amounts->value[AFTER];
}

/* Returns them by base, and then by side. */
static struct family *find_families(struct pairer *p, const struct function_change *functions)
{
	struct family *families = xcalloc(p->stacks->amounts.len + 1, NR_SIDES * sizeof(*families));

	for (uint32_t i = 0, base; i < p->stacks->amounts.len; i++) {
		const struct amounts *amounts = &p->out->amounts[i];
		struct stack_view stack = stacks_get(p->stacks, i);
		enum side side = amounts->value[AFTER] ? AFTER : BEFORE;

		if (!is_lone(amounts) || amounts->value[side] <= 0)
			continue;
		p->scratch.len = 0;
		for (size_t at = 0; at < stack.len; at++)
			if (!is_lone(&functions[stack.frames[at]].total))
				vec_push(&p->scratch, stack.frames[at]);
		if (p->scratch.len == stack.len || !find_scratch(p, &base))
			continue;

		struct family *family = &families[(size_t)base * NR_SIDES + side];

		amounts_add(&family->sum, amounts);
		*(family->last ? &p->next[family->last - 1] : &family->first) = i + 1;
		family->last = i + 1;
	}
	return families;
}

static bool makes_up_for(const struct amounts *a, const struct amounts *b)
{
	double change = amounts_change(a);

	return !amounts_within_noise(a) && !amounts_within_noise(b) &&
	       values_are_comparable(fabs(change),
				     change > 0 ? -amounts_change(b) : amounts_change(b));
}

static void pair_with_base(struct pairer *p, uint32_t index, const struct family *families)
{
	struct amounts *all = p->out->amounts, *base = &all[index];

	if (makes_up_for(base, &families[BEFORE].sum)) {
		for (uint32_t it = families[BEFORE].first; it; it = p->next[it - 1])
			move(p, it - 1, index, all[it - 1].value[BEFORE]);
	} else if (makes_up_for(base, &families[AFTER].sum)) {
		double rise = families[AFTER].sum.value[AFTER];
		double amount = base->value[AFTER] ? fmin(-amounts_change(base), rise) :
						     base->value[BEFORE];

		for (uint32_t it = families[AFTER].first; it; it = p->next[it - 1])
			move(p, index, it - 1, amount * all[it - 1].value[AFTER] / rise);
		if (!base->value[AFTER])
			base->value[BEFORE] = 0; /* what rounding left */
	}
}

/* A function that is inlined at one call and not at another is on both sides. */
static void pair_without_one_caller(struct pairer *p, uint32_t index, enum side side)
{
	struct stack_view stack = stacks_get(p->stacks, index);
	struct amounts *all = p->out->amounts;
	uint32_t other;

	for (size_t gap = 1; gap + 1 < stack.len && stack.len <= MAX_SEARCHED_DEPTH; gap++) {
		p->scratch.len = 0;
		vec_append(&p->scratch, stack.frames, gap);
		vec_append(&p->scratch, stack.frames + gap + 1, stack.len - gap - 1);
		if (find_scratch(p, &other) && amounts_only_on(&all[other], !side) &&
		    makes_up_for(&all[index], &all[other])) {
			uint32_t from = side == BEFORE ? index : other;

			move(p, from, side == BEFORE ? other : index, all[from].value[BEFORE]);
			return;
		}
	}
}

void pairing_run(struct pairing *pairing, const struct stacks *stacks,
		 const struct function_change *functions)
{
	size_t count = stacks->amounts.len;

	if (!count)
		return;
	pairing->amounts = xmemdup(stacks->amounts.items, count * sizeof(*pairing->amounts));

	AUTO(free) uint32_t *next = xcalloc(count, sizeof(*next));
	struct pairer p = { pairing, stacks, next };
	AUTO(free) struct family *families = find_families(&p, functions);

	for (uint32_t i = 0; i < count; i++)
		pair_with_base(&p, i, &families[(size_t)i * NR_SIDES]);
	for (uint32_t i = 0; i < count; i++)
		for (enum side side = BEFORE; side < NR_SIDES; side++)
			if (amounts_only_on(&pairing->amounts[i], side) &&
			    !amounts_within_noise(&pairing->amounts[i]))
				pair_without_one_caller(&p, i, side);
	vec_fini(&p.scratch);
}
