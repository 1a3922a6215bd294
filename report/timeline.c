/* The rate over time, with a bar for each step. */
#include "report/views.h"

#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "report/units.h"

#define BAR_WIDTH 40

struct timeline_step {
	struct time_slot slot;
	double total, peak;
};

struct timeline {
	struct timeline_step *items;
	size_t len, cap;
};

static void cleanup_timeline(struct timeline *timeline)
{
	vec_fini(timeline);
}

static int earliest_first(const void *a, const void *b)
{
	return COMPARE(((const struct timeline_step *)a)->slot.start_ns,
		       ((const struct timeline_step *)b)->slot.start_ns);
}

static double value_of(const struct timeline_step *step, bool is_snapshot)
{
	return is_snapshot ? step->total :
			     step->total * NS_PER_SEC / (double)MAX(step->slot.covered_ns, 1);
}

static void add_up(const struct dataset *dataset, struct measure measure, struct timeline *out)
{
	vec_for_each(slot, &dataset->slots)
		vec_push(out, (struct timeline_step){ *slot });
	for (size_t i = 0; out->len && i < profile_nr_samples(measure.profile); i++) {
		struct profile_sample sample = profile_sample(measure.profile, i);
		const struct time_slot *slot = dataset_slot_of(dataset, measure.profile, &sample);

		if (slot)
			out->items[slot - dataset->slots.items].total +=
				(double)sample.values[measure.index];
	}
	vec_sort(out, earliest_first);
}

/* Joins neighbours until there are at most @most steps. */
static void join(struct timeline *timeline, size_t most, bool is_snapshot)
{
	size_t each = most ? (timeline->len + most - 1) / most : 1, len = 0;

	for (size_t i = 0; i < timeline->len; i++) {
		struct timeline_step step = timeline->items[i];

		step.peak = value_of(&step, is_snapshot);
		if (i % each == 0) {
			timeline->items[len++] = step;
			continue;
		}

		struct timeline_step *into = &timeline->items[len - 1];

		into->slot.end_ns = step.slot.end_ns;
		into->slot.covered_ns += step.slot.covered_ns;
		into->total = step.total + (is_snapshot ? 0 : into->total);
		into->peak = fmax(into->peak, step.peak);
	}
	timeline->len = len;
}

/* '#' reaches to the mean, and '-' on to the peak. The marks follow. */
static json_t *draw(const json_t *marks, double mean, double peak)
{
	AUTO(bytes) struct bytes line = {};
	const json_t *mark;
	size_t i;

	for (long at = 0; at < (json_array_size(marks) ? BAR_WIDTH : lround(peak * BAR_WIDTH));
	     at++)
		vec_push(&line, at < lround(mean * BAR_WIDTH) ? '#' :
				at < lround(peak * BAR_WIDTH) ? '-' :
								' ');
	json_array_foreach(marks, i, mark)
	{
		vec_append(&line, i ? "; " : " < ", i ? 2 : 3);
		vec_append(&line, json_string_value(mark), json_string_length(mark));
	}
	vec_push(&line, '\0');
	return json_string((char *)line.items);
}

static json_t *marks_between(const struct dataset *dataset, uint64_t start_ns, uint64_t end_ns)
{
	json_t *marks = json_array();

	vec_for_each(mark, &dataset->marks)
		if (mark->time_ns >= start_ns && mark->time_ns < end_ns)
			json_array_append_new(marks, json_string(mark->text));
	return marks;
}

int view_timeline(struct sheet *sheet, const struct dataset *dataset, struct measure measure,
		  struct error *err)
{
	static const struct column columns[] = { { "from", "start", COLUMN_TIME },
						 { "value", "shown", COLUMN_WORD },
						 { "", "bar", COLUMN_TEXT },
						 {} };
	AUTO(timeline) struct timeline timeline = {};
	bool is_snapshot = profile_type_is_snapshot(measure.profile, measure.index);
	double highest = 0;

	add_up(dataset, measure, &timeline);
	if (timeline.len < 2)
		return error_msg(
			err, -EINVAL,
			"--timeline needs profiles from two times or more; give a longer range, or more files");
	join(&timeline, sheet->limit, is_snapshot);
	if (timeline.len < dataset->slots.len)
		sheet_say(sheet, "Each bar has # up to its %s, and - on to its peak.",
			  is_snapshot ? "last value" : "mean");
	vec_for_each(step, &timeline)
		highest = fmax(highest, step->peak);

	struct table *table = sheet_add_table(sheet, "timeline", NULL, columns);

	for (size_t i = 0; i < timeline.len; i++) {
		const struct timeline_step *step = &timeline.items[i];
		double value = value_of(step, is_snapshot);
		json_t *row = sheet_add_row(sheet, table);
		json_t *marks = marks_between(dataset, step->slot.start_ns,
					      i + 1 < timeline.len ? step[1].slot.start_ns :
								     step->slot.end_ns);

		sheet_set_number(row, "start", (double)step->slot.start_ns / NS_PER_SEC);
		sheet_set_number(row, "end", (double)step->slot.end_ns / NS_PER_SEC);
		sheet_set_number(row, "total", step->total);
		if (!is_snapshot)
			sheet_set_number(row, "per_second", value);
		json_object_set_new(row, "marks", marks);
		if (!sheet->is_for_people)
			continue;
		json_object_set_new(
			row, "shown",
			json_string(is_snapshot ?
					    units_value(value, sheet->unit).text :
					    units_rate(value, measure_name(measure), sheet->unit)
						    .text));
		json_object_set_new(
			row, "bar",
			draw(marks, value / (highest ?: 1), step->peak / (highest ?: 1)));
	}
	return 0;
}
