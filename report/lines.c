#include "report/lines.h"

#include "base/alloc.h"
#include "report/sources.h"

struct line_cost {
	struct frame_line line;
	int64_t self, total;
	size_t last_sample; /* plus one */
};

struct line_costs {
	struct line_cost *items;
	size_t len, cap;
};

static const struct column columns_with_files[] = {
	{ "self", "self", COLUMN_VALUE },   { "", "self", COLUMN_SHARE },
	{ "total", "total", COLUMN_VALUE }, { "", "total", COLUMN_SHARE },
	{ "line", "line", COLUMN_SOURCE },  {},
};

static void cleanup_line_costs(struct line_costs *costs)
{
	vec_fini(costs);
}

/* Of the frame @only, or of all for NULL. Returns whether any of them has a number. */
static bool sum_lines(struct measure measure, struct frame_map *map, const uint32_t *only,
		      struct line_costs *costs)
{
	bool has_numbers = false;
	size_t kept = 0;

	frame_map_track_lines(map);
	vec_reserve(costs, map->frames->lines.len);
	vec_for_each(line, &map->frames->lines)
		vec_push(costs, (struct line_cost){ *line });
	for (size_t i = 0; i < profile_nr_samples(measure.profile); i++) {
		struct profile_sample sample = profile_sample(measure.profile, i);
		int64_t value = sample.values[measure.index];

		if (!value)
			continue;
		frame_map_stack(map, &sample);
		vec_for_each(id, &map->lines) {
			struct line_cost *it = &costs->items[*id];

			if (it->last_sample != i + 1)
				it->total = profile_value_add(it->total, value);
			it->last_sample = i + 1;
			if (id + 1 == map->lines.items + map->lines.len)
				it->self = profile_value_add(it->self, value);
		}
	}
	vec_for_each(it, costs) {
		if (it->last_sample && (!only || it->line.frame == *only)) {
			has_numbers |= it->line.number != 0;
			costs->items[kept++] = *it;
		}
	}
	costs->len = kept;
	return has_numbers;
}

static int by_place(const void *a, const void *b)
{
	const struct frame_line *x = &((const struct line_cost *)a)->line;
	const struct frame_line *y = &((const struct line_cost *)b)->line;

	return strcmp(x->source, y->source)	     ?:
		       COMPARE(x->number, y->number) ?:
						       COMPARE(x->frame, y->frame);
}

static int by_self_cost(const void *a, const void *b)
{
	const struct line_cost *x = a, *y = b;

	return COMPARE(y->self, x->self) ?: COMPARE(y->total, x->total) ?: by_place(a, b);
}

static int by_total_cost(const void *a, const void *b)
{
	const struct line_cost *x = a, *y = b;

	return COMPARE(y->total, x->total) ?: by_self_cost(a, b);
}

/* Returns whether any row has its source. */
static bool add_rows(struct sheet *sheet, struct table *table, struct measure measure,
		     const struct frames *frames, const struct line_costs *costs,
		     const char *source_dirs)
{
	const struct profile *profile = measure.profile;
	AUTO(sources)
	struct sources sources = { source_dirs,
				   profile->time_ns ? profile->time_ns + profile->duration_ns : 0 };
	bool has_source = false;

	vec_for_each(it, costs) {
		const struct frame *frame = &frames->all.items[it->line.frame];
		json_t *row = sheet_add_row(sheet, table);
		AUTO(free)
		char *text = row ? sources_line(&sources, &it->line, frame->function) : NULL;

		if (!row)
			continue;
		sheet_set_frame(row, *frame);
		if (*it->line.source)
			json_object_set_new(row, "file", json_string(it->line.source));
		json_object_set_new(row, "line", json_integer(it->line.number));
		json_object_set_new(row, "self", json_integer(it->self));
		json_object_set_new(row, "total", json_integer(it->total));
		if (text)
			json_object_set_new(row, "source", json_string(text));
		has_source |= text != NULL;
	}
	if (has_source && sources.has_newer)
		sheet_say(sheet,
			  "The source is newer than the profile, so its lines may have moved.");
	return has_source;
}

int lines_rank(struct sheet *sheet, struct measure measure, bool by_total, const char *source_dirs,
	       struct error *err)
{
	AUTO(frames) struct frames frames = { .view = measure.view };
	AUTO(frame_map) struct frame_map map = {};
	AUTO(line_costs) struct line_costs costs = {};

	frame_map_init(&map, &frames, measure.profile);
	if (!sum_lines(measure, &map, NULL, &costs) && costs.len)
		return error_msg(err, -ENODATA,
				 "the profile has no line numbers; build the program with -g, or "
				 "give its debug file with --debug-dir");
	sheet_explain_view(sheet, &frames);
	vec_sort(&costs, by_total ? by_total_cost : by_self_cost);
	add_rows(sheet, sheet_add_table(sheet, "lines", NULL, columns_with_files), measure, &frames,
		 &costs, source_dirs);
	return 0;
}

void lines_of_function(struct sheet *sheet, struct measure measure, struct frame_map *map,
		       uint32_t id, const char *source_dirs)
{
	static const struct column columns[] = {
		{ "self", "self", COLUMN_VALUE },
		{ "", "self", COLUMN_SHARE },
		{ "total", "total", COLUMN_VALUE },
		{ "", "total", COLUMN_SHARE },
		{ "line", "line", COLUMN_LINE },
		{ "source", "source", COLUMN_TEXT },
		{},
	};
	AUTO(line_costs) struct line_costs costs = {};
	size_t limit = sheet->limit;

	if (!sum_lines(measure, map, &id, &costs))
		return;

	/* The heaviest are kept, and then put back in the order of the file. */
	struct table *table = sheet_add_table(sheet, "lines", "Lines", columns);
	const char *path = map->frames->all.items[id].source;

	vec_sort(&costs, by_total_cost);
	if (limit && costs.len > limit) {
		table->nr_left_out = costs.len - limit;
		costs.len = limit;
	}
	vec_sort(&costs, by_place);
	vec_for_each(it, &costs)
		if (it->line.number && strcmp(it->line.source, path) != 0)
			table->columns = columns_with_files;
	if (add_rows(sheet, table, measure, map->frames, &costs, source_dirs))
		sheet_say(sheet, "It is in %s.", path);
	else
		sheet_say(sheet,
			  "It is in %s, which was not found; --source-dir says where to look.",
			  path);
}
