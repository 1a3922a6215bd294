/* The flags of the commands that read profiles: report, diff, merge and others. */
#pragma once

#include "config/commands.h"
#include "profile/frames.h"

#define QUERY_SERVE_ADDRESS "7071"

enum query_command {
	QUERY_REPORT,
	QUERY_DIFF,
	QUERY_MERGE,
	QUERY_CHANGES,
	QUERY_INCIDENTS,
	QUERY_SERVE,
};

enum query_sort {
	QUERY_BY_SELF,
	QUERY_BY_TOTAL,
};

enum query_counts {
	QUERY_COUNTS_AUTO,
	QUERY_COUNTS_EXACT,
	QUERY_COUNTS_SAMPLED,
};

/* A string that is unset is NULL. */
struct query {
	enum query_command command;
	bool wants_help;
	struct strings arguments;

	char *state_dir, *since, *until;
	struct strings match;
	char *type, *focus, *ignore, *debug_dirs;
	bool hide_kernel, hide_system;
	uint64_t depth, min_count; /* 0 for no bound */
	enum frame_mode frames;
	bool frames_given;
	char *app;

	char *output;
	enum profile_format format; /* as given, else by the name of the output */
	bool json;
	uint64_t limit; /* of rows; 0 for none */

	enum query_sort sort;
	bool tree, growth, lines, timeline, wakers, idle;
	char *function, *by, *source_dirs;

	bool normalize, no_pairing;
	enum query_counts counts;
	char *fail_above;
	double fail_share; /* negative for no gate */

	struct strings drop_labels, rename_labels;
	char *split_by;
	bool drop_build_ids;

	char *listen, *listen_token_file;
};

extern const struct setting report_options[], diff_options[], merge_options[], changes_options[],
	incidents_options[], serve_options[];
extern const size_t nr_report_options, nr_diff_options, nr_merge_options, nr_changes_options,
	nr_incidents_options, nr_serve_options;

/* NULL unless @name is one of those. */
const struct command_row *query_command_row(const char *name);
/* @argv starts with the command's name. Call query_fini() whether or not this succeeds. */
MUST_CHECK int query_parse(struct query *query, char **argv, struct error *err);
/* Whether it asks for a table other than the top functions. */
bool query_names_a_view(const struct query *query);
void query_fini(struct query *query);

static inline void cleanup_query(struct query *query)
{
	query_fini(query);
}
