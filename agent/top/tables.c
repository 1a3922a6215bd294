#include "agent/top/tables.h"

#include "base/alloc.h"
#include "profile/transform.h"
#include "report/views.h"
#include "report/waits.h"

#define MAX_ROWS 500
#define NO_TOTAL (-1)

void cleanup_top_table(struct top_table *table)
{
	vec_for_each(row, table) {
		free(row->name);
		free(row->detail);
	}
	vec_fini(table);
}

static int heaviest_first(const void *a, const void *b)
{
	const struct top_row *x = a, *y = b;

	return COMPARE(y->value, x->value) ?: strcmp(x->name ?: "", y->name ?: "");
}

void top_list_services(struct measure measure, struct top_table *out)
{
	AUTO(profile_parts) struct profile_parts parts = {};

	out->whole = (double)profile_total(measure.profile, measure.index);
	vec_push(out, (struct top_row){ .value = out->whole, .total = NO_TOTAL });
	profile_split(measure.profile, PROFILE_LABEL_SERVICE, NULL, &parts);
	vec_for_each(part, &parts)
		if (profile_total(part->profile, measure.index))
			vec_push(out, (struct top_row){
					      xstrdup(part->value), NULL,
					      (double)profile_total(part->profile, measure.index),
					      NO_TOTAL });
	vec_sort(out, heaviest_first);
}

/* Narrows @measure to @service, whose profile @parts then holds. False if it has no samples. */
static bool narrow(struct measure *measure, const char *service, struct profile_parts *parts)
{
	if (!service)
		return true;
	profile_split(measure->profile, PROFILE_LABEL_SERVICE, NULL, parts);
	vec_for_each(part, parts) {
		if (strcmp(part->value, service) == 0) {
			measure->profile = part->profile;
			return true;
		}
	}
	return false;
}

/* Takes the rows of the table @key from a sheet that a report's view has filled. */
static void take_rows(const struct sheet *sheet, const char *key, struct top_table *out)
{
	const json_t *row;
	size_t i;

	out->whole = sheet->total;
	json_array_foreach(json_object_get(sheet->root, key), i, row)
	{
		const json_t *self = json_object_get(row, "self");
		double total = json_number_value(json_object_get(row, "total"));
		const char *class = json_string_value(json_object_get(row, "class")) ?: "";
		const char *on = json_string_value(json_object_get(row, PROFILE_LABEL_WAIT_ON));
		const char *detail = on ?: strcmp(class, "kernel") == 0 ? class : NULL;

		vec_push(out,
			 (struct top_row){ xstrdup(json_string_value(json_object_get(row, "name"))),
					   detail ? xasprintf(" [%s]", detail) : NULL,
					   self ? json_number_value(self) : total,
					   self ? total : NO_TOTAL });
	}
}

void top_list_functions(struct measure measure, const char *service, struct top_table *out)
{
	AUTO(profile_parts) struct profile_parts parts = {};
	AUTO(sheet) struct sheet sheet = {};

	if (!narrow(&measure, service, &parts))
		return;
	sheet_init(&sheet, measure, MAX_ROWS, true);
	if (measure.profile->kind == PROFILE_OFFCPU)
		view_waits(&sheet, measure);
	else
		view_top(&sheet, measure, false);
	take_rows(&sheet, measure.profile->kind == PROFILE_OFFCPU ? "waits" : "functions", out);
}

void top_list_callers(struct measure measure, const char *service, const char *function,
		      struct top_table *out)
{
	AUTO(profile_parts) struct profile_parts parts = {};
	AUTO(sheet) struct sheet sheet = {};
	struct error ignored;

	if (!narrow(&measure, service, &parts))
		return;
	sheet_init(&sheet, measure, MAX_ROWS, true);
	if (view_callers(&sheet, measure, function, &ignored) == 0)
		take_rows(&sheet, "callers", out);
}
