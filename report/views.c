#include "report/views.h"

#include "base/alloc.h"
#include "base/strings.h"
#include "profile/ranking.h"
#include "report/label_keys.h"
#include "report/lines.h"
#include "report/tree.h"

#define TREE_LEAST_SHARE 0.005
#define MAX_SUGGESTED 8

static const struct column function_columns[] = {
	{ "self", "self", COLUMN_VALUE },    { "", "self", COLUMN_SHARE },
	{ "total", "total", COLUMN_VALUE },  { "", "total", COLUMN_SHARE },
	{ "function", "name", COLUMN_NAME }, {},
};

void view_top(struct sheet *sheet, struct measure measure, bool by_total)
{
	AUTO(ranking) struct ranking ranking = {};
	struct table *table = sheet_add_table(sheet, "functions", NULL, function_columns);

	ranking_init(&ranking, measure.profile, measure.index, measure.view);
	sheet_explain_view(sheet, &ranking.frames);
	if (by_total)
		ranking_sort_by_total(&ranking);
	vec_for_each(it, &ranking.rows) {
		json_t *row = sheet_add_row(sheet, table);

		if (!row)
			continue;
		sheet_set_frame(row, it->frame);
		json_object_set_new(row, "self", json_integer(it->self));
		json_object_set_new(row, "total", json_integer(it->total));
	}
}

void view_tree(struct sheet *sheet, struct measure measure)
{
	AUTO(stacks) struct stacks stacks = {};
	AUTO(tree) struct tree tree = {};
	struct table *table = sheet_add_table(sheet, "tree", NULL, function_columns);
	size_t limit = sheet->limit;

	stacks_add(&stacks, measure, BEFORE, 1);
	sheet_explain_view(sheet, &stacks.frames);
	tree_build(&tree, &stacks, limit ? TREE_LEAST_SHARE : 0);
	if (limit)
		sheet_say(sheet, "Branches under %g%% are left out; --limit 0 shows them.",
			  100 * TREE_LEAST_SHARE);
	sheet->limit = 0; /* a tree's first rows are not its heaviest */
	for (const struct tree_node *node = tree.items + 1; node < tree.items + tree.len; node++) {
		json_t *row = sheet_add_row(sheet, table);

		sheet_set_frame(row, stacks.frames.all.items[node->frame]);
		sheet_set_number(row, "depth", node->depth - 1);
		sheet_set_number(row, "self", node->self.value[BEFORE]);
		sheet_set_number(row, "total", node->total.value[BEFORE]);
	}
	sheet->limit = limit;
}

/* A name, and what has been counted for it. */
struct tally {
	struct frame frame;
	int64_t value;
	size_t last_sample; /* plus one */
};

static void count(struct tally *tally, size_t sample, int64_t value)
{
	if (tally->last_sample != sample + 1)
		tally->value = profile_value_add(tally->value, value);
	tally->last_sample = sample + 1;
}

static int heaviest_first(const void *a, const void *b)
{
	const struct tally *x = a, *y = b;

	return COMPARE(y->value, x->value) ?: strcmp(x->frame.name, y->frame.name);
}

static void add_tallies(struct sheet *sheet, struct table *table, struct tally *tallies,
			size_t count, bool are_frames)
{
	if (count)
		qsort(tallies, count, sizeof(*tallies), heaviest_first);
	for (size_t i = 0; i < count; i++) {
		json_t *row = tallies[i].value ? sheet_add_row(sheet, table) : NULL;

		if (row && are_frames)
			sheet_set_frame(row, tallies[i].frame);
		else if (row)
			json_object_set_new(row, "value", json_string(tallies[i].frame.name));
		if (row)
			json_object_set_new(row, "total", json_integer(tallies[i].value));
	}
}

/*
 * Higher is better, and 0 is no match. Of a Python main and the interpreter's, the first is meant.
 */
static int fit_of(const struct frame *frame, const char *name)
{
	if (strcmp(frame->name, name) == 0)
		return 4;
	if (strcmp(frame->function, name) == 0)
		return frame->origin == ORIGIN_APP ? 3 : 2;
	return strcasestr(frame->name, name) != NULL;
}

static int find_function(const struct frames *frames, const char *name, uint32_t *id,
			 struct error *err)
{
	AUTO(strings) struct strings near = {};
	int best = 1;

	for (uint32_t i = 0; i < frames->all.len && best < 4; i++) {
		int fit = fit_of(&frames->all.items[i], name);

		if (fit > best)
			strings_fini(&near);
		best = MAX(best, fit);
		if (fit == best && near.len < MAX_SUGGESTED) {
			strings_add(&near, frames->all.items[i].name);
			*id = i;
		}
	}

	AUTO(free) char *all = strings_join(&near, ", ");

	if (!near.len)
		return error_msg(
			err, -ENOENT,
			"no function is called '%.80s'; to list them all, give --limit 0 in place of --function",
			name);
	if (near.len > 1)
		return error_msg(
			err, -EINVAL, "'%.80s' is %s; choose one, such as %.600s", name,
			best > 1 ? "the name of several functions" : "part of several names", all);
	return 0;
}

static struct tally *new_tallies(const struct frames *frames)
{
	struct tally *tallies = xcalloc(frames->all.len, sizeof(*tallies));

	for (size_t i = 0; i < frames->all.len; i++)
		tallies[i].frame = frames->all.items[i];
	return tallies;
}

static int describe_function(struct sheet *sheet, struct measure measure, const char *name,
			     bool with_lines, const char *source_dirs, struct error *err)
{
	static const struct column columns[] = { { "total", "total", COLUMN_VALUE },
						 { "", "total", COLUMN_SHARE },
						 { "function", "name", COLUMN_NAME },
						 {} };
	AUTO(frames) struct frames frames = { .view = measure.view };
	AUTO(frame_map) struct frame_map map = {};
	struct tally self = {}, total = {};
	uint32_t id = 0;

	frame_map_init(&map, &frames, measure.profile);
	if (find_function(&frames, name, &id, err) < 0)
		return error_code(err);
	if (!frames_always_show(&frames, id))
		frames.view.mode = FRAMES_ALL;
	sheet_explain_view(sheet, &frames);

	AUTO(free) struct tally *callers = new_tallies(&frames), *callees = new_tallies(&frames);

	for (size_t i = 0; i < profile_nr_samples(measure.profile); i++) {
		struct profile_sample sample = profile_sample(measure.profile, i);
		const struct frame_stack *stack = frame_map_stack(&map, &sample);
		int64_t value = sample.values[measure.index];

		for (size_t at = 0; at < stack->len; at++) {
			if (stack->items[at] != id)
				continue;
			count(&total, i, value);
			count(at + 1 < stack->len ? &callees[stack->items[at + 1]] : &self, i,
			      value);
			if (at)
				count(&callers[stack->items[at - 1]], i, value);
		}
	}

	json_t *row =
		sheet_add_row(sheet, sheet_add_table(sheet, "function", NULL, function_columns));

	sheet_set_frame(row, frames.all.items[id]);
	json_object_set_new(row, "self", json_integer(self.value));
	json_object_set_new(row, "total", json_integer(total.value));
	if (with_lines)
		lines_of_function(sheet, measure, &map, id, source_dirs);
	add_tallies(sheet, sheet_add_table(sheet, "callers", "Callers", columns), callers,
		    frames.all.len, true);
	add_tallies(sheet, sheet_add_table(sheet, "callees", "Callees", columns), callees,
		    frames.all.len, true);
	return 0;
}

int view_function(struct sheet *sheet, struct measure measure, const char *name,
		  const char *source_dirs, struct error *err)
{
	return describe_function(sheet, measure, name, true, source_dirs, err);
}

int view_callers(struct sheet *sheet, struct measure measure, const char *name, struct error *err)
{
	return describe_function(sheet, measure, name, false, NULL, err);
}

int view_label(struct sheet *sheet, struct measure measure, const char *key, struct error *err)
{
	static const struct column columns[] = { { "total", "total", COLUMN_VALUE },
						 { "", "total", COLUMN_SHARE },
						 { "value", "value", COLUMN_NAME },
						 {} };
	AUTO(interner) struct interner values = {};
	AUTO(free)
	struct tally *tallies =
		xcalloc(interner_count(&measure.profile->label_sets) + 1, sizeof(*tallies));
	char number[PROFILE_NUMBER_SIZE];
	bool is_known = false;

	for (size_t i = 0; i < profile_nr_samples(measure.profile); i++) {
		struct profile_sample sample = profile_sample(measure.profile, i);
		const char *value = profile_sample_text(measure.profile, &sample, key, number);
		uint32_t id = interner_add_str(&values, value ?: "(none)");

		is_known |= value != NULL;
		tallies[id].frame.name = interner_get(&values, id);
		count(&tallies[id], i, sample.values[measure.index]);
	}
	if (!is_known)
		return label_keys_refuse_in(measure.profile, key, err);
	add_tallies(sheet, sheet_add_table(sheet, "labels", NULL, columns), tallies,
		    interner_count(&values), false);
	return 0;
}
