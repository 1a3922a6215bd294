#include "report/sheet.h"

#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "report/units.h"

#define MAX_COLUMNS 10
#define MAX_INDENT 60
/* A deep stack shows this many frames from its leaf. */
#define STACK_FRAMES 6
#define SHOWN_BYTES 400

void sheet_init(struct sheet *sheet, struct measure measure, size_t limit, bool as_json)
{
	*sheet = (struct sheet){ json_object(), measure_unit(measure),
				 (double)profile_total(measure.profile, measure.index), limit,
				 !as_json };
	json_object_set_new(sheet->root, "type", json_string(measure_name(measure)));
	json_object_set_new(sheet->root, "unit", json_string(sheet->unit));
}

void sheet_fini(struct sheet *sheet)
{
	json_decref(sheet->root);
	vec_fini(&sheet->heading);
	vec_fini(&sheet->tables);
}

void sheet_say(struct sheet *sheet, const char *fmt, ...)
{
	char line[1024], shown[4 * sizeof(line)];
	va_list args;

	va_start(args, fmt);
	vsnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	text_escape(shown, sizeof(shown), line);
	vec_append(&sheet->heading, shown, strlen(shown));
	vec_push(&sheet->heading, '\n');
}

char *sheet_describe_span(json_t *object, const struct dataset *dataset, struct measure measure)
{
	const struct profile *profile = measure.profile;
	int64_t total = profile_total(profile, measure.index);
	uint64_t end_ns = profile->time_ns + profile->duration_ns;
	bool is_snapshot = profile_type_is_snapshot(profile, measure.index);
	double process_ns = is_snapshot ? 0 : (double)dataset_process_ns(dataset, measure);
	AUTO(free)
	char *during =
		dataset->covered_ns && !is_snapshot ?
			xasprintf(" in %s",
				  units_value((double)dataset->covered_ns, "nanoseconds").text) :
			NULL;
	AUTO(free)
	char *when = profile->time_ns ?
			     xasprintf(", from %s to %s", units_time(profile->time_ns).text,
				       units_time(end_ns).text) :
			     NULL;

	json_object_set_new(object, "total", json_integer(total));
	if (dataset->covered_ns)
		sheet_set_number(object, "seconds", (double)dataset->covered_ns / NS_PER_SEC);
	if (profile->time_ns) {
		sheet_set_number(object, "start", (double)profile->time_ns / NS_PER_SEC);
		sheet_set_number(object, "end", (double)end_ns / NS_PER_SEC);
	}
	if (process_ns)
		sheet_set_number(object, "process_seconds", process_ns / NS_PER_SEC);
	return xasprintf("%s%s%s%s%s", units_value((double)total, measure_unit(measure)).text,
			 during ?: "", when ?: "", process_ns ? "; its processes lived " : "",
			 process_ns ? units_value(process_ns, "nanoseconds").text : "");
}

struct table *sheet_add_table(struct sheet *sheet, const char *key, const char *title,
			      const struct column *columns)
{
	json_object_set_new(sheet->root, key, json_array());
	vec_push(&sheet->tables,
		 (struct table){ title, columns, json_object_get(sheet->root, key) });
	return &sheet->tables.items[sheet->tables.len - 1];
}

json_t *sheet_add_row(struct sheet *sheet, struct table *table)
{
	if (sheet->limit && json_array_size(table->rows) >= sheet->limit) {
		table->nr_left_out++;
		return NULL;
	}

	json_t *row = json_object();

	json_array_append_new(table->rows, row);
	return row;
}

void sheet_explain_view(struct sheet *sheet, const struct frames *frames)
{
	if (!frames_are_charged(frames) || sheet->has_explained_view)
		return;
	sheet->has_explained_view = true;
	sheet_say(sheet,
		  "Libraries, the runtime and the kernel count towards their nearest caller in "
		  "the application, if any.");
	sheet_say(sheet, "Their own rows have only the rest. --frames all shows everything.");
}

void sheet_set_frame(json_t *row, struct frame frame)
{
	json_object_set_new(row, "name", json_string(frame.name));
	json_object_set_new(row, "class", json_string(frame_class_names[frame.class]));
	if (frame.name != frame.function)
		json_object_set_new(row, "function", json_string(frame.function));
	if (*frame.source)
		json_object_set_new(row, "file", json_string(frame.source));
	if (*frame.binary)
		json_object_set_new(row, "binary", json_string(frame.binary));
	if (frame.was)
		json_object_set_new(row, "was", json_string(frame.was));
}

void sheet_set_number(json_t *row, const char *key, double value)
{
	bool is_whole = value == floor(value) && fabs(value) < 0x1p63;

	json_object_set_new(row, key,
			    is_whole ? json_integer((json_int_t)value) : json_real(value));
}

json_t *sheet_names(const struct frames *frames, struct stack_view stack)
{
	json_t *names = json_array();

	for (size_t i = 0; i < stack.len; i++)
		json_array_append_new(names, json_string(frames->all.items[stack.frames[i]].name));
	return names;
}

static struct readable shorten(const char *text)
{
	struct readable out;
	size_t len = strlen(text_escape(out.text, sizeof(out.text) - strlen("..."), text));

	if (strlen(text) > len)
		memcpy(out.text + len, "...", sizeof("..."));
	return out;
}

static struct readable format_cell(const struct sheet *sheet, const json_t *row,
				   const struct column *column)
{
	const json_t *cell = json_object_get(row, column->key);
	double value = json_number_value(cell),
	       percent = sheet->total ? 100 * value / fabs(sheet->total) : 0;
	struct readable out = {};

	if (column->type == COLUMN_VALUE)
		return units_value(value, sheet->unit);
	if (column->type == COLUMN_CHANGE)
		return units_change(value, sheet->unit);
	if (column->type == COLUMN_COUNT)
		return units_value(value, "count");
	if (column->type == COLUMN_TIME)
		return units_time((uint64_t)(value * NS_PER_SEC));
	if (column->type == COLUMN_WORD)
		return shorten(json_string_value(cell) ?: "");
	if (column->type == COLUMN_PER_MINUTE)
		snprintf(out.text, sizeof(out.text), "%.50s/min",
			 units_change(value * 60, sheet->unit).text);
	else if (column->type == COLUMN_LINE)
		snprintf(out.text, sizeof(out.text), value ? "%.0f" : "?", value);
	else if (column->type == COLUMN_STATUS)
		snprintf(out.text, sizeof(out.text), "%s%s",
			 json_is_true(json_object_get(row, "within_noise")) &&
					 strcmp(json_string_value(cell), "same") != 0 ?
				 "~" :
				 "",
			 json_string_value(cell));
	else
		snprintf(out.text, sizeof(out.text),
			 column->type == COLUMN_SHARE ? "%.1f%%" : "%+.1f%%", percent);
	return out;
}

static void print_text(const json_t *text, FILE *out)
{
	char shown[SHOWN_BYTES];

	fputs(text_escape(shown, sizeof(shown), json_string_value(text) ?: ""), out);
	if (json_string_length(text) > strlen(shown))
		fputs("...", out);
}

static void print_names(const json_t *names, FILE *out)
{
	size_t count = json_array_size(names), first = count - MIN(count, STACK_FRAMES);

	if (json_is_string(names))
		print_text(names, out);
	for (size_t i = first; i < count; i++) {
		fputs(i > first ? " > " : first ? "... > " : "", out);
		print_text(json_array_get(names, i), out);
	}
}

static void print_pairing(const char *word, const json_t *stack, int column, FILE *out)
{
	fprintf(out, "\n%*s", column, word);
	print_names(stack, out);
}

static void print_name(const json_t *row, const char *key, int column, FILE *out)
{
	json_int_t depth = json_integer_value(json_object_get(row, "depth"));
	const json_t *was = json_object_get(row, "was"), *other;
	size_t i;

	fprintf(out, "%*s", (int)MIN(depth, MAX_INDENT), "");
	print_names(json_object_get(row, key), out);
	if (strcmp(json_string_value(json_object_get(row, "class")) ?: "",
		   frame_class_names[FRAME_KERNEL]) == 0)
		fputs(" [kernel]", out);
	if (json_is_array(was)) {
		print_pairing("was: ", was, column, out);
	} else if (was) {
		fputs(" was: ", out);
		print_text(was, out);
	}
	json_array_foreach(json_object_get(row, "also_was"), i, other)
		print_pairing("and: ", other, column, out);
	json_array_foreach(json_object_get(row, "partly_now"), i, other)
		print_pairing("partly now: ", other, column, out);
}

/* "orders.py:12 handle  return total" */
static void print_source(const json_t *row, FILE *out)
{
	const json_t *file = json_object_get(row, "file"), *source = json_object_get(row, "source");
	json_int_t line = json_integer_value(json_object_get(row, "line"));
	char shown[SHOWN_BYTES];

	if (line)
		fprintf(out, "%s:%" JSON_INTEGER_FORMAT " in ",
			text_escape(shown, sizeof(shown),
				    text_basename(json_string_value(file) ?: "")),
			line);
	print_text(json_object_get(row, "name"), out);
	if (source) {
		fputs(":  ", out);
		fputs(text_escape(shown, sizeof(shown),
				  json_string_value(source) +
					  strspn(json_string_value(source), " ")),
		      out);
	}
}

static void print_table(const struct sheet *sheet, const struct table *table, FILE *out)
{
	const struct column *columns = table->columns;
	size_t last = 0, count = json_array_size(table->rows);
	int widths[MAX_COLUMNS], indent = 0;

	fprintf(out, "\n%s%s", table->title ?: "", table->title ? ":\n" : "");
	if (!count) {
		fputs("none\n", out);
		return;
	}
	for (; columns[last + 1].key; last++) {
		widths[last] = (int)strlen(columns[last].heading);
		for (size_t i = 0; i < count; i++) {
			int len = (int)strlen(
				format_cell(sheet, json_array_get(table->rows, i), &columns[last])
					.text);

			widths[last] = MAX(widths[last], len);
		}
		if (columns[last].type == COLUMN_WORD || columns[last].type == COLUMN_TIME)
			widths[last] = -widths[last];
		indent += fprintf(out, "%*s  ", widths[last], columns[last].heading);
	}
	fprintf(out, "%s\n", columns[last].heading);
	for (size_t i = 0; i < count; i++) {
		const json_t *row = json_array_get(table->rows, i);

		for (size_t at = 0; at < last; at++)
			fprintf(out, "%*s  ", widths[at],
				format_cell(sheet, row, &columns[at]).text);
		if (columns[last].type == COLUMN_SOURCE)
			print_source(row, out);
		else if (columns[last].type == COLUMN_TEXT)
			print_text(json_object_get(row, columns[last].key), out);
		else
			print_name(row, columns[last].key, indent, out);
		fputc('\n', out);
	}
	if (table->nr_left_out)
		fprintf(out, "and %zu more; --limit 0 shows them\n", table->nr_left_out);
}

void sheet_print(const struct sheet *sheet, FILE *out)
{
	if (!sheet->is_for_people) {
		json_dumpf(sheet->root, out,
			   JSON_INDENT(1) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
		fputc('\n', out);
		return;
	}
	fwrite(sheet->heading.items ?: (const uint8_t *)"", 1, sheet->heading.len, out);
	vec_for_each(table, &sheet->tables)
		print_table(sheet, table, out);
}
