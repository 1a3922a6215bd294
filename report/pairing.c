/*
 * A function that is on only one side may be a new name, or have been inlined. So stacks are
 * candidates if they are equal without such functions, and the values then have to bear that out.
 */
#include "report/pairing.h"

#include <math.h>

#include "base/alloc.h"

#define MAX_CANDIDATES 64
#define MAX_SEARCHED_DEPTH 512

struct ranked {
	double size;
	uint32_t index;
};

struct pairing {
	struct stacks *stacks;
	uint8_t *sides; /* by frame: a bit for each side that has it */
	uint32_t *was;
	uint32_t *skeleton; /* by stack */
	uint32_t *next;	    /* by stack: one more than the next that grew with the same skeleton */
	uint32_t *first;    /* by skeleton, likewise */
	uint32_t *skeleton_len; /* by skeleton */
	struct ranked *order;	/* the greatest fall first, and the greatest rise last */
	struct frame_stack scratch;
};

static void cleanup_pairing(struct pairing *p)
{
	free(p->sides);
	free(p->skeleton);
	free(p->next);
	free(p->first);
	free(p->order);
	free(p->skeleton_len);
	vec_fini(&p->scratch);
}

static struct amounts *amounts_of(const struct pairing *p, uint32_t index)
{
	return &p->stacks->amounts.items[index];
}

/* A stack that is on both sides counts only for a change that is not noise. */
static double real_change(const struct pairing *p, uint32_t index)
{
	const struct amounts *it = amounts_of(p, index);

	return it->value[BEFORE] && it->value[AFTER] && amounts_within_noise(it) ?
		       0 :
		       amounts_change(it);
}

static int compare_ranked(const void *a, const void *b)
{
	const struct ranked *x = a, *y = b;

	return COMPARE(x->size, y->size) ?: COMPARE(x->index, y->index);
}

static void find_skeletons(struct pairing *p)
{
	uint32_t count = (uint32_t)p->stacks->amounts.len;
	AUTO(interner) struct interner skeletons = {};

	for (uint32_t i = 0; i < count; i++) {
		struct stack_view stack = stacks_get(p->stacks, i);
		const double *value = amounts_of(p, i)->value;

		for (size_t at = 0; at < stack.len; at++)
			p->sides[stack.frames[at]] |=
				(value[BEFORE] != 0) << BEFORE | (value[AFTER] != 0) << AFTER;
		p->order[i] = (struct ranked){ real_change(p, i), i };
	}
	qsort(p->order, count, sizeof(*p->order), compare_ranked);
	for (const struct ranked *it = p->order; it < p->order + count; it++) {
		struct stack_view stack = stacks_get(p->stacks, it->index);

		p->scratch.len = 0;
		vec_reserve(&p->scratch, 1);
		for (size_t at = 0; at < stack.len; at++)
			if (p->sides[stack.frames[at]] == (1 << BEFORE | 1 << AFTER))
				vec_push(&p->scratch, stack.frames[at]);

		uint32_t id = interner_add(&skeletons, p->scratch.items,
					   p->scratch.len * sizeof(uint32_t));

		p->skeleton[it->index] = id;
		p->skeleton_len[id] = (uint32_t)p->scratch.len;
		if (it->size > 0) {
			p->next[it->index] = p->first[id];
			p->first[id] = it->index + 1;
		}
	}
}

/* The share of the shorter name that the two have in common at their ends. */
static double likeness(const char *a, const char *b)
{
	size_t a_len = strlen(a), b_len = strlen(b), shorter = MIN(a_len, b_len), head = 0,
	       tail = 0;

	while (head < shorter && a[head] == b[head])
		head++;
	while (head + tail < shorter && a[a_len - 1 - tail] == b[b_len - 1 - tail])
		tail++;
	return head + tail < 3 ? 0 : (double)(head + tail) / (double)shorter;
}

/* How good a match @to is for @from; 0 for none. Sets *@amount to what would move. */
static double judge(const struct pairing *p, uint32_t from, uint32_t to, double *amount)
{
	struct stack_view old = stacks_get(p->stacks, from), new = stacks_get(p->stacks, to);
	size_t shared = p->skeleton_len[p->skeleton[from]];
	uint32_t old_leaf = old.frames[old.len - 1], new_leaf = new.frames[new.len - 1];
	double fall = -amounts_change(amounts_of(p, from)),
	       rise = amounts_change(amounts_of(p, to));
	double fit = fmin(fall, rise) / fmax(fall, rise);

	*amount = amounts_of(p, from)->value[AFTER] ? fmin(fall, rise) : fall;
	if (rise <= 0 || !shared || MAX(old.len, new.len) > 2 * shared + 1)
		return 0;
	if (old_leaf == new_leaf)
		return 2 + fit;
	if (new.len == shared) /* inlined into its caller */
		return rise >= fall / 2 ? fit : 0;
	if (old.len == shared) { /* taken out of it, perhaps with others */
		*amount = fmin(fall, rise);
		return fall >= rise / 2 ? fit : 0;
	}
	if (likeness(p->stacks->frames.all.items[old_leaf].name,
		     p->stacks->frames.all.items[new_leaf].name) >= 0.5)
		return 1 + fit;
	return shared >= 2 && fit >= 0.5 ? fit : 0;
}

static void move(struct pairing *p, uint32_t from, uint32_t to, double amount)
{
	struct amounts *old = amounts_of(p, from);
	double variance =
		old->variance * amount / (fabs(old->value[BEFORE]) + fabs(old->value[AFTER]));

	old->value[BEFORE] -= amount;
	old->variance -= variance;
	amounts_add(amounts_of(p, to), &(struct amounts){ { [BEFORE] = amount }, variance });
	p->was[to] = p->was[to] ?: from + 1;
}

static bool pair_by_skeleton(struct pairing *p, uint32_t from)
{
	double best = 0, best_amount = 0;
	uint32_t best_to = 0, count = 0;

	for (uint32_t to = p->first[p->skeleton[from]]; to && count++ < MAX_CANDIDATES;
	     to = p->next[to - 1]) {
		double amount, score = judge(p, from, to - 1, &amount);

		if (score > best) {
			best = score;
			best_amount = amount;
			best_to = to - 1;
		}
	}
	if (best > 0)
		move(p, from, best_to, best_amount);
	return best > 0;
}

static bool is_only_on(const struct pairing *p, uint32_t index, enum side side)
{
	const struct amounts *it = amounts_of(p, index);

	return it->value[side] > 0 && !it->value[!side] && !amounts_within_noise(it);
}

/* A function that is inlined at one call and not at another is on both sides. */
static void pair_without_one_caller(struct pairing *p, uint32_t index, enum side side)
{
	struct stack_view stack = stacks_get(p->stacks, index);
	uint32_t other;

	for (size_t gap = 1; gap + 1 < stack.len && stack.len <= MAX_SEARCHED_DEPTH; gap++) {
		p->scratch.len = 0;
		vec_append(&p->scratch, stack.frames, gap);
		vec_append(&p->scratch, stack.frames + gap + 1, stack.len - gap - 1);
		if (interner_find(&p->stacks->ids, p->scratch.items,
				  p->scratch.len * sizeof(uint32_t), &other) &&
		    is_only_on(p, other, !side)) {
			uint32_t from = side == BEFORE ? index : other;

			move(p, from, side == BEFORE ? other : index,
			     amounts_of(p, from)->value[BEFORE]);
			return;
		}
	}
}

uint32_t *pairing_run(struct stacks *stacks)
{
	size_t count = stacks->amounts.len;
	AUTO(pairing)
	struct pairing p = { .stacks = stacks,
			     .sides = xcalloc(stacks->frames.all.len + 1, 1),
			     .was = xcalloc(count + 1, sizeof(uint32_t)),
			     .skeleton = xcalloc(count + 1, sizeof(uint32_t)),
			     .skeleton_len = xcalloc(count + 1, sizeof(uint32_t)),
			     .next = xcalloc(count + 1, sizeof(uint32_t)),
			     .first = xcalloc(count + 1, sizeof(uint32_t)),
			     .order = xcalloc(count + 1, sizeof(struct ranked)) };

	find_skeletons(&p);
	for (const struct ranked *it = p.order; it->size < 0; it++)
		for (int round = 0;
		     round < MAX_CANDIDATES && amounts_of(&p, it->index)->value[BEFORE] > 0 &&
		     real_change(&p, it->index) < 0 && pair_by_skeleton(&p, it->index);
		     round++)
			;
	for (uint32_t i = 0; i < count; i++)
		for (enum side side = BEFORE; side < NR_SIDES; side++)
			if (is_only_on(&p, i, side))
				pair_without_one_caller(&p, i, side);
	return p.was;
}
