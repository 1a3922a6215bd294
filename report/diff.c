#include "report/diff.h"

#include <math.h>

#include "base/alloc.h"
#include "report/pairing.h"
#include "report/stable_name.h"

static bool find_both(struct diff *diff, const char *type)
{
	struct error ignored;

	return dataset_find(diff->sides[BEFORE], type, &diff->measures[BEFORE], &ignored) == 0 &&
	       dataset_find(diff->sides[AFTER], measure_name(diff->measures[BEFORE]),
			    &diff->measures[AFTER], &ignored) == 0 &&
	       strcmp(measure_unit(diff->measures[BEFORE]), measure_unit(diff->measures[AFTER])) ==
		       0;
}

static int find_measures(struct diff *diff, const char *type, struct error *err)
{
	struct measure after;

	if (find_both(diff, type))
		return 0;
	if (dataset_find(diff->sides[AFTER], type, &after, err) < 0 ||
	    dataset_find(diff->sides[BEFORE], type, &diff->measures[BEFORE], err) < 0)
		return error_code(err);

	AUTO(free) char *of_before = profile_describe_types(diff->measures[BEFORE].profile);
	AUTO(free) char *of_after = profile_describe_types(after.profile);

	for (size_t i = 0; !type && i < after.profile->types.len; i++)
		if (find_both(diff, measure_name((struct measure){ after.profile, i })))
			return 0;
	return error_msg(err, -EINVAL,
			 "the two have no sample type and unit in common: (%.300s) and (%.300s); "
			 "compare profiles of one kind",
			 of_before, of_after);
}

static double total_of(const struct diff *diff, enum side side)
{
	return (double)dataset_whole_total(diff->sides[side], diff->measures[side]);
}

static void choose_scale(struct diff *diff)
{
	double before = (double)diff->sides[BEFORE]->covered_ns;
	double after = (double)diff->sides[AFTER]->covered_ns;

	if (profile_type_is_snapshot(diff->measures[BEFORE].profile, diff->measures[BEFORE].index))
		return;
	diff->scaled_by_total = !before || !after;
	if (diff->scaled_by_total) {
		before = total_of(diff, BEFORE);
		after = total_of(diff, AFTER);
	}
	if (before > 0 && after > 0)
		diff->scale = after / before;
}

static void note_renames(struct diff *diff, struct stack_view old, struct stack_view new)
{
	for (size_t i = 0; old.len == new.len &&i < new.len; i++) {
		struct function_change *function = &diff->functions.items[new.frames[i]];

		if (old.frames[i] != new.frames[i] && !function->was)
			function->was = old.frames[i] + 1;
	}
}

static void sum_functions(struct diff *diff)
{
	const struct stacks *stacks = &diff->stacks;
	AUTO(free) size_t *last_stack = xcalloc(stacks->frames.all.len, sizeof(*last_stack));

	for (uint32_t frame = 0; frame < stacks->frames.all.len; frame++)
		vec_push(&diff->functions, (struct function_change){ frame });
	for (size_t i = 0; i < stacks->amounts.len; i++) {
		struct stack_view stack = stacks_get(stacks, i);

		amounts_add(&diff->functions.items[stack.frames[stack.len - 1]].self,
			    &stacks->amounts.items[i]);
		for (const uint32_t *frame = stack.frames; frame < stack.frames + stack.len;
		     frame++) {
			if (last_stack[*frame] != i + 1)
				amounts_add(&diff->functions.items[*frame].total,
					    &stacks->amounts.items[i]);
			last_stack[*frame] = i + 1;
		}
		if (diff->was[i])
			note_renames(diff, stacks_get(stacks, diff->was[i] - 1), stack);
	}
}

int diff_init(struct diff *diff, const struct dataset *before, const struct dataset *after,
	      const char *type, bool normalize, struct error *err)
{
	*diff = (struct diff){ { before, after },
			       .scale = 1,
			       .stacks.frames.simplify = stable_name };
	if (find_measures(diff, type, err) < 0)
		return error_code(err);
	if (normalize)
		choose_scale(diff);
	stacks_add(&diff->stacks, diff->measures[BEFORE], BEFORE, diff->scale);
	stacks_add(&diff->stacks, diff->measures[AFTER], AFTER, 1);
	diff->was = pairing_run(&diff->stacks);
	sum_functions(diff);
	return 0;
}

void diff_fini(struct diff *diff)
{
	stacks_fini(&diff->stacks);
	free(diff->was);
	vec_fini(&diff->functions);
}
