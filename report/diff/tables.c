/* A diff as tables. */
#include "report/diff/diff.h"

#include <math.h>

#include "base/alloc.h"

/* Durations that differ by more than this are worth a word. */
#define DURATION_TOLERANCE 0.1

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
	{ "before", "total_before", COLUMN_VALUE },
	{ "after", "total_after", COLUMN_VALUE },
	{ "total", "total_change", COLUMN_CHANGE },
	{ "", "total_change", COLUMN_CHANGE_SHARE },
	{ "self", "self_change", COLUMN_CHANGE },
	{ "", "self_change", COLUMN_CHANGE_SHARE },
	{ "function", "name", COLUMN_NAME },
	{},
};

static void cleanup_changes(struct changes *changes)
{
	vec_fini(changes);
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

	return COMPARE(amounts_within_noise(x->first), amounts_within_noise(y->first))		 ?:
		       COMPARE(amounts_within_noise(x->second), amounts_within_noise(y->second)) ?:
		       COMPARE(fabs(amounts_change(y->first)), fabs(amounts_change(x->first)))	 ?:
		       COMPARE(fabs(amounts_change(y->second)), fabs(amounts_change(x->second))) ?:
		       COMPARE(x->index, y->index);
}

static void set_amounts(json_t *row, const char *prefix, const struct amounts *amounts)
{
	const char *const names[] = { "before", "after", "change" };
	const double values[] = { amounts->value[BEFORE], amounts->value[AFTER],
				  amounts_change(amounts) };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		AUTO(free) char *key = xasprintf("%s%s", prefix, names[i]);

		sheet_set_number(row, key, values[i]);
	}
}

void diff_list(const struct diff *diff, const struct frame_stack *ids, const char *key,
	       const char *title, struct sheet *sheet)
{
	struct table *table = sheet_add_table(sheet, key, title, function_columns);
	AUTO(changes) struct changes changes = {};

	vec_for_each(id, ids)
		vec_push(&changes, (struct change){ &diff->functions[*id].self,
						    &diff->functions[*id].total, *id });
	vec_sort(&changes, greatest_first);
	vec_for_each(change, &changes) {
		const struct function_change *it = &diff->functions[change->index];
		const struct amounts *telling =
			amounts_within_noise(&it->self) && amounts_change(&it->total) ? &it->total :
											&it->self;
		json_t *row = sheet_add_row(sheet, table);

		if (!row)
			continue;
		sheet_set_frame(row, diff->stacks.frames.all.items[change->index]);
		json_object_set_new(row, "status",
				    json_string(status_of(&it->total, amounts_change(telling))));
		json_object_set_new(row, "within_noise",
				    json_boolean(amounts_within_noise(telling)));
		set_amounts(row, "self_", &it->self);
		set_amounts(row, "total_", &it->total);
	}
}

/* People are spared the callers whose change is just that of a function below them. */
static void add_functions(const struct diff *diff, struct sheet *sheet)
{
	size_t count = diff->stacks.frames.all.len;
	AUTO(free) bool *all = memset(xmalloc(count), true, count);
	AUTO(free) struct amounts *own = diff_attribute(diff, all);
	AUTO(frame_stack) struct frame_stack ids = {};

	for (uint32_t id = 0; id < count; id++) {
		const struct function_change *it = &diff->functions[id];
		bool is_lone = !it->total.value[BEFORE] || !it->total.value[AFTER];
		bool tells =
			amounts_change(&own[id]) || (is_lone && !amounts_within_noise(&it->total));

		if (amounts_change(&it->self) || diff->stacks.frames.all.items[id].was ||
		    (amounts_change(&it->total) && (tells || !sheet->is_for_people)))
			vec_push(&ids, id);
	}
	diff_list(diff, &ids, "functions", "Functions", sheet);
}

static bool has_renamed(const struct stacks *stacks, uint32_t index)
{
	struct stack_view stack = stacks_get(stacks, index);

	for (size_t i = 0; stacks->renamed && i < stack.len; i++)
		if (stacks->frames.all.items[stack.frames[i]].was)
			return stacks->amounts.items[index].value[BEFORE] != 0;
	return false;
}

static json_t *old_names(const struct stacks *stacks, uint32_t index)
{
	struct stack_view stack = stacks_get(stacks, index);
	json_t *names = json_array();

	for (size_t i = 0; i < stack.len; i++) {
		const struct frame *frame = &stacks->frames.all.items[stack.frames[i]];

		json_array_append_new(names, json_string(frame->was ?: frame->name));
	}
	return names;
}

static void append_to(json_t *row, const char *key, json_t *stack)
{
	if (!json_object_get(row, key))
		json_object_set_new(row, key, json_array());
	json_array_append_new(json_object_get(row, key), stack);
}

static void add_was(json_t *row, json_t *stack)
{
	if (json_object_get(row, "was"))
		append_to(row, "also_was", stack);
	else
		json_object_set_new(row, "was", stack);
}

/* @rows is by stack, and NULL for those that have none. */
static void add_pairs(const struct stacks *stacks, const struct pairing *pairing, json_t **rows)
{
	vec_for_each(pair, &pairing->pairs) {
		if (rows[pair->to])
			add_was(rows[pair->to], old_names(stacks, pair->from));
		if (rows[pair->from])
			append_to(rows[pair->from], "partly_now",
				  sheet_names(&stacks->frames, stacks_get(stacks, pair->to)));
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
	AUTO(free) json_t **rows = xcalloc(stacks->amounts.len + 1, sizeof(json_t *));
	AUTO(free) bool *has_gained = xcalloc(stacks->amounts.len + 1, sizeof(bool));
	AUTO(changes) struct changes changes = {};
	AUTO(pairing) struct pairing pairing = {};

	if (diff->pairs)
		pairing_run(&pairing, stacks, diff->functions);
	vec_for_each(pair, &pairing.pairs)
		has_gained[pair->to] = true;
	for (uint32_t i = 0; i < stacks->amounts.len; i++) {
		const struct amounts *it = &(pairing.amounts ?: stacks->amounts.items)[i];

		if (amounts_change(it) || has_gained[i] ||
		    (it->value[AFTER] && has_renamed(stacks, i)))
			vec_push(&changes, (struct change){ it, it, i });
	}
	vec_sort(&changes, greatest_first);
	vec_for_each(it, &changes) {
		json_t *row = rows[it->index] = sheet_add_row(sheet, table);

		if (!row)
			continue;
		json_object_set_new(row, "stack",
				    sheet_names(&stacks->frames, stacks_get(stacks, it->index)));
		if (has_renamed(stacks, it->index))
			add_was(row, old_names(stacks, it->index));
		json_object_set_new(row, "status",
				    json_string(status_of(it->first, amounts_change(it->first))));
		json_object_set_new(row, "within_noise",
				    json_boolean(amounts_within_noise(it->first)));
		set_amounts(row, "", it->first);
	}
	add_pairs(stacks, &pairing, rows);
}

static void add_heading(const struct diff *diff, struct sheet *sheet)
{
	static const char *const names[] = { [BEFORE] = "before", [AFTER] = "after" };
	static const char *const bases[] = { [DIFF_BY_DURATION] = "duration",
					     [DIFF_BY_PROCESS_TIME] = "process time",
					     [DIFF_BY_TOTAL] = "total, as a duration is unknown" };
	double before_ns = diff_time_ns(diff, BEFORE), after_ns = diff_time_ns(diff, AFTER);
	struct measure measure = diff->measures[BEFORE];

	for (enum side side = BEFORE; side < NR_SIDES; side++) {
		json_t *object = json_object();
		AUTO(free)
		char *span = sheet_describe_span(object, &diff->sides[side], diff->measures[side]);

		json_object_set_new(sheet->root, names[side], object);
		sheet_say(sheet, "%s %s: %s", measure_name(measure), names[side], span);
	}
	sheet_set_number(sheet->root, "scale", diff->scale);
	sheet->total *= diff->scale;
	if (diff->scale != 1)
		sheet_say(sheet, "Values before are scaled by %.4g, to the same %s.", diff->scale,
			  bases[diff->basis]);
	else if (before_ns && after_ns && fabs(after_ns / before_ns - 1) > DURATION_TOLERANCE &&
		 !profile_type_is_snapshot(measure.profile, measure.index))
		sheet_say(sheet, "The durations differ; --normalize compares rates.");
	sheet_say(sheet, "Shares are of the total before. %s",
		  diff->stacks.is_sampled ?
			  "~ marks a change within sampling noise." :
			  "Values are taken as exact; for a timer's ticks, give --counts sampled.");
	sheet_explain_view(sheet, &diff->stacks.frames);
}

void diff_describe(const struct diff *diff, struct sheet *sheet)
{
	add_heading(diff, sheet);
	add_functions(diff, sheet);
	add_stacks(diff, sheet);
}
