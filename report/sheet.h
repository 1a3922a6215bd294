/* An answer, which is a few tables. It is built as JSON, and printed as that or for people. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "report/stacks.h"

enum column_type {
	COLUMN_VALUE,
	COLUMN_SHARE, /* of the sheet's total */
	COLUMN_CHANGE,
	COLUMN_CHANGE_SHARE,
	COLUMN_PER_MINUTE, /* from a value that is for a second */
	COLUMN_STATUS,	   /* text, marked if the row is "within_noise" */
	COLUMN_COUNT,
	COLUMN_TIME, /* from a Unix time in seconds */
	COLUMN_WORD, /* short text, aligned to the left */
	COLUMN_LINE, /* a line's number, or 0 if it is unknown */
	/* Always last: a name or a stack, with the row's "depth", "class" and pairings. */
	COLUMN_NAME,
	COLUMN_TEXT,   /* always last, and nothing more */
	COLUMN_SOURCE, /* always last: the row's "file" and "line", its name, and its "source" */
};

struct column {
	const char *heading, *key; /* a NULL key ends a list */
	enum column_type type;
};

struct table {
	const char *title; /* or NULL */
	const struct column *columns;
	json_t *rows; /* the sheet's */
	size_t nr_left_out;
};

struct sheet {
	json_t *root;
	const char *unit;
	double total;
	size_t limit; /* of rows in a table; 0 for none */
	bool is_for_people, has_explained_view;
	struct bytes heading;
	VEC(struct table) tables;
};

void sheet_init(struct sheet *sheet, struct measure measure, size_t limit, bool as_json);
void sheet_fini(struct sheet *sheet); /* accepts all zeroes */
/* Adds a line above the tables, for people alone. Text from a profile may go in as it is. */
PRINTF_LIKE(2, 3) void sheet_say(struct sheet *sheet, const char *fmt, ...);
/* Describes a dataset's span in @object, and returns that in words, which the caller frees. */
MUST_CHECK char *sheet_describe_span(json_t *object, const struct dataset *dataset,
				     struct measure measure);

/* It is valid until the next one. */
struct table *sheet_add_table(struct sheet *sheet, const char *key, const char *title,
			      const struct column *columns);
/* A new row of @table to fill in; NULL, and counted, once that is full. */
json_t *sheet_add_row(struct sheet *sheet, struct table *table);
/* Says so if the view of @frames leaves frames out. */
void sheet_explain_view(struct sheet *sheet, const struct frames *frames);
void sheet_set_frame(json_t *row, struct frame frame);
/* A whole number if it is one. */
void sheet_set_number(json_t *row, const char *key, double value);
MUST_CHECK json_t *sheet_names(const struct frames *frames, struct stack_view stack);

void sheet_print(const struct sheet *sheet, FILE *out);

static inline void cleanup_sheet(struct sheet *sheet)
{
	sheet_fini(sheet);
}
