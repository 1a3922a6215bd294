/* A diff as tables. */
#include "report/diff.h"

#include <math.h>

#include "base/alloc.h"

/* Durations that differ by more than this are worth a word. */
#define DURATION_TOLERANCE 0.1
/* Scaling leaves this much of a value behind as rounding. */
#define ROUNDING 1e-9

struct change {
	const struct amounts *first, *second; /* to sort by */
	uint32_t index;
};

struct changes {
	struct change *items;
	size_t len, cap;
};

static const struct column function_columns[] = {
	{ "", "status", COLUMN_STATUS },
	{ "before", "self_before", COLUMN_VALUE },
	{ "after", "self_after", COLUMN_VALUE },
	{ "self", "self_change", COLUMN_CHANGE },
	{ "", "self_change", COLUMN_CHANGE_SHARE },
	{ "total", "total_change", COLUMN_CHANGE },
	{ "", "total_change", COLUMN_CHANGE_SHARE },
	{ "function", "name", COLUMN_NAME },
	{},
};

static void cleanup_changes(struct changes *changes)
{
	vec_fini(changes);
}

static double change_of(const struct amounts *amounts)
{
	double change = amounts_change(amounts);

	return fabs(change) > ROUNDING * fabs(amounts->value[AFTER]) ? change : 0;
}

static bool is_noise(const struct amounts *amounts)
{
	return !change_of(amounts) || amounts_within_noise(amounts);
}

static const char *status_of(const struct amounts *presence, double change)
{
	if (!presence->value[BEFORE] || !presence->value[AFTER])
		return presence->value[AFTER] ? "appeared" : "vanished";
	return change > 0 ? "grew" : change < 0 ? "shrank" : "same";
}

static int greatest_first(const void *a, const void *b)
{
	const struct change *x = a, *y = b;

	return COMPARE(is_noise(x->first), is_noise(y->first))			       ?:
		       COMPARE(is_noise(x->second), is_noise(y->second))	       ?:
		       COMPARE(fabs(change_of(y->first)), fabs(change_of(x->first)))   ?:
		       COMPARE(fabs(change_of(y->second)), fabs(change_of(x->second))) ?:
		       COMPARE(x->index, y->index);
}

static void set_amounts(json_t *row, const char *prefix, const struct amounts *amounts)
{
	const char *const names[] = { "before", "after", "change" };
	const double values[] = { amounts->value[BEFORE], amounts->value[AFTER],
				  change_of(amounts) };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		AUTO(free) char *key = xasprintf("%s%s", prefix, names[i]);

		sheet_set_number(row, key, values[i]);
	}
}

static void add_functions(const struct diff *diff, struct changes *changes, struct sheet *sheet,
			  struct table *table)
{
	const struct frame *frames = diff->stacks.frames.all.items;

	vec_sort(changes, greatest_first);
	vec_for_each(change, changes) {
		const struct function_change *it = &diff->functions.items[change->index];
		const struct amounts *telling =
			is_noise(&it->self) && change_of(&it->total) ? &it->total : &it->self;
		json_t *row = sheet_add_row(sheet, table);

		if (!row)
			continue;
		sheet_set_frame(row, frames[it->frame]);
		if (it->was)
			json_object_set_new(row, "was", json_string(frames[it->was - 1].name));
		json_object_set_new(row, "status",
				    json_string(status_of(&it->total, change_of(telling))));
		json_object_set_new(row, "within_noise", json_boolean(is_noise(telling)));
		set_amounts(row, "self_", &it->self);
		set_amounts(row, "total_", &it->total);
	}
}

static void add_stacks(const struct diff *diff, struct sheet *sheet)
{
	static const struct column columns[] = { { "", "status", COLUMN_STATUS },
						 { "before", "before", COLUMN_VALUE },
						 { "after", "after", COLUMN_VALUE },
						 { "change", "change", COLUMN_CHANGE },
						 { "", "change", COLUMN_CHANGE_SHARE },
						 { "stack", "stack", COLUMN_NAME },
						 {} };
	const struct stacks *stacks = &diff->stacks;
	struct table *table = sheet_add_table(sheet, "stacks", "Stacks", columns);
	AUTO(changes) struct changes changes = {};

	for (uint32_t i = 0; i < stacks->amounts.len; i++)
		if (change_of(&stacks->amounts.items[i]) || diff->was[i])
			vec_push(&changes, (struct change){ &stacks->amounts.items[i],
							    &stacks->amounts.items[i], i });
	vec_sort(&changes, greatest_first);
	vec_for_each(it, &changes) {
		json_t *row = sheet_add_row(sheet, table);

		if (!row)
			continue;
		json_object_set_new(row, "stack",
				    sheet_names(&stacks->frames, stacks_get(stacks, it->index)));
		if (diff->was[it->index])
			json_object_set_new(
				row, "was",
				sheet_names(&stacks->frames,
					    stacks_get(stacks, diff->was[it->index] - 1)));
		json_object_set_new(row, "status",
				    json_string(status_of(it->first, change_of(it->first))));
		json_object_set_new(row, "within_noise", json_boolean(is_noise(it->first)));
		set_amounts(row, "", it->first);
	}
}

static void add_heading(const struct diff *diff, struct sheet *sheet)
{
	static const char *const names[] = { [BEFORE] = "before", [AFTER] = "after" };
	double before_ns = (double)diff->sides[BEFORE]->covered_ns,
	       after_ns = (double)diff->sides[AFTER]->covered_ns;
	struct measure measure = diff->measures[BEFORE];

	for (enum side side = BEFORE; side < NR_SIDES; side++) {
		json_t *object = json_object();
		AUTO(free)
		char *span = sheet_describe_span(object, diff->sides[side], diff->measures[side]);

		json_object_set_new(sheet->root, names[side], object);
		sheet_say(sheet, "%s %s: %s", measure_name(measure), names[side], span);
	}
	sheet_set_number(sheet->root, "scale", diff->scale);
	sheet->total *= diff->scale;
	if (diff->scale != 1)
		sheet_say(sheet, "Values before are scaled by %.4g, to the same %s.", diff->scale,
			  diff->scaled_by_total ? "total, as a duration is unknown" : "duration");
	else if (before_ns && after_ns && fabs(after_ns / before_ns - 1) > DURATION_TOLERANCE &&
		 !profile_type_is_snapshot(measure.profile, measure.index))
		sheet_say(sheet, "The durations differ; --normalize compares rates.");
	sheet_say(sheet, "Shares are of the total before. ~ marks a change within sampling noise.");
}

void diff_describe(const struct diff *diff, struct sheet *sheet)
{
	AUTO(changes) struct changes changes = {};

	add_heading(diff, sheet);
	vec_for_each(it, &diff->functions)
		if (change_of(&it->self) || change_of(&it->total) || it->was)
			vec_push(&changes, (struct change){ &it->self, &it->total, it->frame });
	add_functions(diff, &changes, sheet,
		      sheet_add_table(sheet, "functions", "Functions", function_columns));
	add_stacks(diff, sheet);
}

bool diff_gate(const struct diff *diff, double share, struct sheet *sheet)
{
	AUTO(changes) struct changes changes = {};
	double most = share * fabs(sheet->total);

	vec_for_each(it, &diff->functions)
		if ((change_of(&it->self) > most && !is_noise(&it->self)) ||
		    (change_of(&it->total) > most && !is_noise(&it->total)))
			vec_push(&changes, (struct change){ &it->self, &it->total, it->frame });
	add_functions(diff, &changes, sheet,
		      sheet_add_table(sheet, "over_limit", "Over the limit", function_columns));
	return changes.len;
}
