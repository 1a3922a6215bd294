#include "report/incidents.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "report/flame/flame.h"
#include "report/flame/text.h"
#include "report/load.h"
#include "report/marks.h"
#include "report/units.h"
#include "report/waits.h"

#define MAX_CHARS 300

char *incident_describe_function(const struct incident *incident)
{
	if (incident->function_bytes && incident->heap_bytes)
		return xasprintf("%s (%.0f%% of %s in use)", incident->function,
				 100.0 * (double)incident->function_bytes /
					 (double)incident->heap_bytes,
				 units_value((double)incident->heap_bytes, "bytes").text);
	if (strcmp(incident->cause, INCIDENT_CAUSE_OOM) == 0)
		return xasprintf(
			"%s (%s%s)", incident->function,
			strcmp(incident->function, INCIDENT_BYSTANDER) ? "was running; " : "",
			incident->heap_bytes ? "most of the memory is outside the profiled heap" :
					       "the heap was not profiled");
	return xstrdup(incident->function);
}

void view_incidents(struct sheet *sheet, const struct incidents *incidents)
{
	static const struct column columns[] = {
		{ "id", "id", COLUMN_LINE },
		{ "time", "time", COLUMN_TIME },
		{ "times", "count", COLUMN_COUNT },
		{ "service", "service", COLUMN_WORD },
		{ "cause", "shown_cause", COLUMN_WORD },
		{ "function", "shown_function", COLUMN_TEXT },
		{},
	};
	struct table *table = sheet_add_table(sheet, "incidents", NULL, columns);

	for (size_t i = incidents->len; i-- > 0;) {
		const struct incident *it = &incidents->items[i];
		AUTO(free) char *function = incident_describe_function(it);
		json_t *row = sheet_add_row(sheet, table);

		if (!row)
			continue;
		json_object_update_new(row, incident_to_json(it));
		if (sheet->is_for_people)
			json_object_update_new(row, json_pack("{ss ss ss}", "service",
							      incident_service(it), "shown_cause",
							      incident_cause_text(it),
							      "shown_function", function));
	}
}

static char *title_of(const struct incident *incident)
{
	return xasprintf("Incident %" PRIu64 ": %s, %s, at %s", incident->id,
			 incident_service(incident), incident_cause_text(incident),
			 units_time(incident->time_ns).text);
}

static void list_facts(const struct incident *incident, struct strings *out)
{
	AUTO(free) char *function = incident_describe_function(incident);
	AUTO(strings) struct strings pairs = {};

	vec_push(out, xasprintf("%s: %s",
				incident->function_bytes ? "Largest holder of memory" : "Function",
				function));
	if (incident->resident_bytes)
		vec_push(out,
			 xasprintf("Anonymous memory at the end: %s",
				   units_value((double)incident->resident_bytes, "bytes").text));
	if (incident->count > 1)
		vec_push(out,
			 xasprintf("It has died this way %" PRIu64 " times, most recently at %s.",
				   incident->count, units_time(incident->last_ns).text));
	vec_for_each(label, &incident->labels)
		vec_push(&pairs, xasprintf("%s=%s", label->key, label->value));
	vec_push(out, strings_join(&pairs, " "));
}

void view_incident(struct sheet *sheet, const struct incident *incident)
{
	static const struct column columns[] = { { "innermost first", "frame", COLUMN_TEXT }, {} };
	AUTO(free) char *title = title_of(incident);
	AUTO(strings) struct strings facts = {};

	if (!sheet->is_for_people) {
		json_object_update_new(sheet->root, incident_to_json(incident));
		return;
	}
	sheet_say(sheet, "%s", title);
	list_facts(incident, &facts);
	vec_for_each(fact, &facts)
		sheet_say(sheet, "%s", *fact);

	struct table *table = sheet_add_table(sheet, "stack", "The dying thread's stack", columns);

	vec_for_each(frame, &incident->stack)
		json_object_set_new(sheet_add_row(sheet, table), "frame", json_string(*frame));
}

static void put_line(struct bytes *out, const char *tag, const char *text)
{
	flame_printf(out, "<%s>", tag);
	flame_put_xml(out, text, MAX_CHARS);
	flame_printf(out, "</%s>", tag);
}

static void put_banner(const struct incident *incident, const char *title, struct bytes *out)
{
	AUTO(strings) struct strings facts = {};

	list_facts(incident, &facts);
	flame_printf(out, "<section id=\"incident\"><div>");
	put_line(out, "h2", title);
	vec_for_each(fact, &facts)
		put_line(out, "p", *fact);
	flame_printf(out, "</div><ol aria-label=\"The dying thread's stack, innermost first\">");
	vec_for_each(frame, &incident->stack)
		put_line(out, "li", *frame);
	flame_printf(out, "</ol></section>");
}

static int load_last_minutes(const char *state_dir, const struct incident *incident,
			     struct dataset *dataset, struct error *err)
{
	AUTO(selection) struct selection selection = { .until_ns = UINT64_MAX };

	vec_push(&selection.paths, incident_path(state_dir, incident->id));
	selection_require(&selection, PROFILE_LABEL_PID,
			  labels_get(&incident->labels, PROFILE_LABEL_PID) ?: "");
	if (load_dataset(&selection, &(struct load_options){ .with_slots = true }, dataset, err) <
	    0)
		return error_code(err);
	waits_drop_idle(dataset);
	vec_push(&dataset->marks, (struct time_mark){ incident->time_ns, true,
						      xstrdup(incident_cause_text(incident)) });
	return 0;
}

void incident_page(const char *state_dir, const struct incident *incident, struct bytes *out)
{
	AUTO(dataset) struct dataset dataset = {};
	AUTO(free) char *title = title_of(incident);
	AUTO(bytes) struct bytes banner = {};
	struct measure measure;
	struct error ignored;

	put_banner(incident, title, &banner);
	if (load_last_minutes(state_dir, incident, &dataset, &ignored) < 0 ||
	    dataset_find(&dataset, incident->function_bytes ? "inuse_space" : NULL, &measure,
			 &ignored) < 0) {
		flame_printf(&banner,
			     "<p class=\"prose\">No samples of this process were kept.</p>");
		flame_page_without_graph(title, out);
	} else {
		AUTO(free)
		char *heading = xasprintf("Last minutes of %s", incident_service(incident));

		flame_page(&dataset, measure, heading, out);
	}
	flame_page_prepend(out, &banner);
}
