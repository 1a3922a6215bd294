/* The tables of `smolder top`: services, functions, and one function's callers. */
#pragma once

#include "report/dataset.h"

struct top_row {
	char *name;   /* what opening the row chooses; NULL for all services */
	char *detail; /* shown after the name, or NULL */
	/* A function's own and with its callees; a negative total is not shown. */
	double value, total;
};

/* All zeroes is an empty one. */
struct top_table {
	struct top_row *items;
	size_t len, cap;
	double whole; /* what shares are of */
};

/* These fill the empty @out, heaviest first. A NULL @service stands for all. */
void top_list_services(struct measure measure, struct top_table *out);
void top_list_functions(struct measure measure, const char *service, struct top_table *out);
void top_list_callers(struct measure measure, const char *service, const char *function,
		      struct top_table *out);
void cleanup_top_table(struct top_table *table);
