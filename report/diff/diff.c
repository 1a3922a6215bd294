#include "report/diff/diff.h"

#include <math.h>

#include "base/alloc.h"
#include "profile/origin.h"
#include "report/diff/renames.h"
#include "report/stable_name.h"

static bool find_both(struct diff *diff, const char *type)
{
	struct error ignored;

	return dataset_find(&diff->sides[BEFORE], type, &diff->measures[BEFORE], &ignored) == 0 &&
	       dataset_find(&diff->sides[AFTER], measure_name(diff->measures[BEFORE]),
			    &diff->measures[AFTER], &ignored) == 0 &&
	       strcmp(measure_unit(diff->measures[BEFORE]), measure_unit(diff->measures[AFTER])) ==
		       0;
}

static int find_measures(struct diff *diff, const char *type, struct error *err)
{
	struct measure after;

	if (find_both(diff, type))
		return 0;
	if (dataset_find(&diff->sides[AFTER], type, &after, err) < 0 ||
	    dataset_find(&diff->sides[BEFORE], type, &diff->measures[BEFORE], err) < 0)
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
	return (double)dataset_whole_total(&diff->sides[side], diff->measures[side]);
}

static bool has_process_times(const struct diff *diff)
{
	return dataset_process_ns(&diff->sides[BEFORE], diff->measures[BEFORE]) &&
	       dataset_process_ns(&diff->sides[AFTER], diff->measures[AFTER]);
}

double diff_time_ns(const struct diff *diff, enum side side)
{
	const struct dataset *dataset = &diff->sides[side];

	return (double)(has_process_times(diff) ?
				dataset_process_ns(dataset, diff->measures[side]) :
				dataset->covered_ns);
}

static void choose_scale(struct diff *diff)
{
	double before = diff_time_ns(diff, BEFORE), after = diff_time_ns(diff, AFTER);

	if (profile_type_is_snapshot(diff->measures[BEFORE].profile, diff->measures[BEFORE].index))
		return;
	if (has_process_times(diff))
		diff->basis = DIFF_BY_PROCESS_TIME;
	if (!before || !after) {
		diff->basis = DIFF_BY_TOTAL;
		before = total_of(diff, BEFORE);
		after = total_of(diff, AFTER);
	}
	if (before > 0 && after > 0)
		diff->scale = after / before;
}

static void sum_functions(struct diff *diff)
{
	const struct stacks *stacks = &diff->stacks;
	AUTO(free) size_t *last_stack = xcalloc(stacks->frames.all.len, sizeof(*last_stack));

	free(diff->functions);
	diff->functions = xcalloc(stacks->frames.all.len, sizeof(*diff->functions));
	for (size_t i = 0; i < stacks->amounts.len; i++) {
		struct stack_view stack = stacks_get(stacks, i);

		amounts_add(&diff->functions[stack.frames[stack.len - 1]].self,
			    &stacks->amounts.items[i]);
		for (const uint32_t *frame = stack.frames; frame < stack.frames + stack.len;
		     frame++) {
			if (last_stack[*frame] != i + 1)
				amounts_add(&diff->functions[*frame].total,
					    &stacks->amounts.items[i]);
			last_stack[*frame] = i + 1;
		}
	}
}

static void read_stacks(struct diff *diff, enum frame_mode mode)
{
	stacks_clear(&diff->stacks);
	for (enum side side = BEFORE; side < NR_SIDES; side++) {
		diff->measures[side].view.mode = mode;
		stacks_add(&diff->stacks, diff->measures[side], side,
			   side == BEFORE ? diff->scale : 1);
	}
	sum_functions(diff);
}

int diff_init(struct diff *diff, const struct dataset *sides, const struct query *query,
	      enum frame_mode mode, struct error *err)
{
	*diff = (struct diff){ sides, .scale = 1, .pairs = !query->no_pairing,
			       .stacks = {
				       .frames = { .view = sides->view, .simplify = stable_name },
				       .counts = query->counts } };
	if (find_measures(diff, query->type, err) < 0)
		return error_code(err);
	if (query->normalize)
		choose_scale(diff);
	for (enum side side = BEFORE; side < NR_SIDES; side++)
		frames_add(&diff->stacks.frames, diff->measures[side].profile, side);
	frames_settle(&diff->stacks.frames);
	read_stacks(diff, mode);
	if (diff->pairs && renames_find(&diff->stacks, diff->functions))
		read_stacks(diff, mode);
	return 0;
}

void diff_restack_whole(struct diff *diff)
{
	enum frame_mode mode = diff->stacks.frames.view.mode;

	if (frames_are_charged(&diff->stacks.frames))
		read_stacks(diff, FRAMES_ALL);
	diff->stacks.frames.view.mode = mode;
}

void diff_fini(struct diff *diff)
{
	stacks_fini(&diff->stacks);
	free(diff->functions);
}

struct amounts *diff_attribute(const struct diff *diff, const bool *candidates)
{
	const struct stacks *stacks = &diff->stacks;
	size_t count = stacks->frames.all.len;
	struct amounts *sums = xcalloc(count, sizeof(*sums));
	AUTO(free) uint8_t *ranks = xcalloc(count, 1);

	for (size_t id = 0; id < count; id++)
		if (candidates[id])
			ranks[id] = origin_is_common(&stacks->frames.all.items[id]) ? 1 : 2;
	for (size_t i = 0; i < stacks->amounts.len; i++) {
		struct stack_view stack = stacks_get(stacks, i);
		uint32_t best = stack.frames[stack.len - 1];

		for (size_t at = stack.len; at-- > 0 && ranks[best] < 2;)
			if (ranks[stack.frames[at]] > ranks[best])
				best = stack.frames[at];
		if (ranks[best])
			amounts_add(&sums[best], &stacks->amounts.items[i]);
	}
	return sums;
}
