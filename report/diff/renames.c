/*
 * A function that vanished and one that appeared, both by more than noise, are one function if
 * neither has another match and:
 *
 * - they have the same name; or
 * - they have the same main caller, a comparable cost, and one more piece of evidence: alike names,
 *   exactly equal counts, or the same main callee, which is not one that all code calls.
 */
#include "report/diff/renames.h"

#include <ctype.h>
#include <math.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "profile/origin.h"

#define NONE UINT32_MAX /* the caller of a root, and the callee of a leaf */
#define MAX_ROUNDS 16	/* each can follow a chain of renamed functions one call further */
#define MAX_GROUP 256
#define LEAST_SHARED 4 /* characters of two alike names */

struct neighbour {
	uint32_t frame;
	double weight;
};

struct candidate {
	uint64_t group; /* only candidates of one group are compared */
	uint32_t frame;
	enum side side;
	struct neighbour caller, callee; /* the heaviest */
	uint32_t nr_matches, match;
	bool is_paired;
};

struct finder {
	struct stacks *stacks;
	const struct function_change *functions;
	VEC(struct candidate) candidates;
	size_t nr_renames;
};

static void weigh(struct map *weights, uint64_t key, uint32_t frame, double value,
		  struct neighbour *heaviest)
{
	union {
		uint64_t bits;
		double sum;
	} it = { map_get_num(weights, hash_combine(key, frame)) };

	it.sum += value;
	map_put_num(weights, hash_combine(key, frame), it.bits);
	if (it.sum > heaviest->weight)
		*heaviest = (struct neighbour){ frame, it.sum };
}

static void find_neighbours(struct finder *f)
{
	AUTO(free) uint32_t *numbers = xcalloc(f->stacks->frames.all.len, sizeof(*numbers));
	AUTO(map) struct map weights = {};

	for (uint32_t i = 0; i < f->candidates.len; i++)
		numbers[f->candidates.items[i].frame] = i + 1;
	for (size_t i = 0; i < f->stacks->amounts.len; i++) {
		struct stack_view stack = stacks_get(f->stacks, i);
		double value = fabs(amounts_change(&f->stacks->amounts.items[i]));

		for (size_t at = 0; value && at < stack.len; at++) {
			uint64_t number = numbers[stack.frames[at]];

			if (!number)
				continue;

			struct candidate *it = &f->candidates.items[number - 1];

			weigh(&weights, 2 * number, at ? stack.frames[at - 1] : NONE, value,
			      &it->caller);
			weigh(&weights, 2 * number + 1,
			      at + 1 < stack.len ? stack.frames[at + 1] : NONE, value, &it->callee);
		}
	}
}

static uint32_t now(const struct finder *f, uint32_t frame)
{
	return frame == NONE ? NONE : f->stacks->renamed[frame];
}

static bool has_letter(const char *text, size_t len)
{
	while (len && !isalpha((unsigned char)text[len - 1]))
		len--;
	return len;
}

/* One is the other with something put in, or they differ only in a number. */
static bool are_alike(const char *a, const char *b)
{
	size_t a_len = strlen(a), b_len = strlen(b), shorter = MIN(a_len, b_len), head = 0,
	       tail = 0;

	while (head < shorter && a[head] == b[head])
		head++;
	while (head + tail < shorter && a[a_len - 1 - tail] == b[b_len - 1 - tail])
		tail++;
	return head + tail >= LEAST_SHARED && (!has_letter(a + head, a_len - head - tail) ||
					       !has_letter(b + head, b_len - head - tail));
}

static bool is_match(const struct finder *f, const struct candidate *old,
		     const struct candidate *new)
{
	const struct frame *frames = f->stacks->frames.all.items;
	const struct amounts *before = &f->functions[old->frame].total;
	const struct amounts *after = &f->functions[new->frame].total;
	uint32_t callee = now(f, old->callee.frame);

	if (frames[old->frame].class != frames[new->frame].class)
		return false;
	if (frames[old->frame].function == frames[new->frame].function)
		return true;
	/* Neighbouring offsets in a file look alike, and markers are no functions. */
	if (*frames[old->frame].function == '[' || *frames[new->frame].function == '[' ||
	    !values_are_comparable(before->value[BEFORE], after->value[AFTER]))
		return false;
	if (are_alike(frames[old->frame].function, frames[new->frame].function))
		return true;
	if (callee != new->callee.frame)
		return false;
	return (callee != NONE && !origin_is_common(&frames[callee])) ||
	       (!f->stacks->is_sampled && before->value[BEFORE] == after->value[AFTER]);
}

static void pair_within(struct finder *f, struct candidate *group, uint32_t count)
{
	struct frame *frames = f->stacks->frames.all.items;

	for (uint32_t i = 0; i < count; i++) {
		for (uint32_t k = 0; group[i].side == BEFORE && k < count; k++) {
			if (group[k].side == AFTER && is_match(f, &group[i], &group[k])) {
				group[i].match = k;
				group[i].nr_matches++;
				group[k].nr_matches++;
			}
		}
	}
	for (struct candidate *old = group; old < group + count; old++) {
		if (old->side != BEFORE || old->nr_matches != 1 ||
		    group[old->match].nr_matches != 1)
			continue;

		struct candidate *new = &group[old->match];

		old->is_paired = new->is_paired = true;
		f->stacks->renamed[old->frame] = new->frame;
		frames[new->frame].was = frames[old->frame].name;
		f->nr_renames++;
	}
}

static int compare_groups(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(a->group, b->group) ?: COMPARE(a->frame, b->frame);
}

/* Returns whether it paired any. */
static bool run_round(struct finder *f, bool by_name)
{
	struct candidate *all = f->candidates.items;
	size_t count = f->candidates.len, kept = 0;

	for (size_t i = 0; i < count; i++) {
		all[i].group =
			by_name ? (uintptr_t)f->stacks->frames.all.items[all[i].frame].function :
				  now(f, all[i].caller.frame);
		all[i].nr_matches = 0;
	}
	vec_sort(&f->candidates, compare_groups);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && all[end].group == all[first].group)
			end++;
		if (end - first <= MAX_GROUP)
			pair_within(f, all + first, (uint32_t)(end - first));
	}
	for (size_t i = 0; i < count; i++)
		if (!all[i].is_paired)
			all[kept++] = all[i];
	f->candidates.len = kept;
	return kept < count;
}

bool renames_find(struct stacks *stacks, const struct function_change *functions)
{
	struct finder f = { stacks, functions };

	stacks->renamed = xcalloc(stacks->frames.all.len, sizeof(*stacks->renamed));
	for (uint32_t id = 0; id < stacks->frames.all.len; id++) {
		const struct amounts *total = &functions[id].total;

		stacks->renamed[id] = id;
		for (enum side side = BEFORE; side < NR_SIDES; side++)
			if (amounts_only_on(total, side) && !amounts_within_noise(total))
				vec_push(&f.candidates,
					 (struct candidate){ .frame = id, .side = side });
	}
	if (f.candidates.len) {
		find_neighbours(&f);
		run_round(&f, true);
	}
	for (int round = 0; round < MAX_ROUNDS && run_round(&f, false);)
		round++;
	vec_fini(&f.candidates);
	if (!f.nr_renames)
		free(TAKE(stacks->renamed));
	return f.nr_renames;
}
