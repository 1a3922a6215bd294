#include "config/query.h"

#include <limits.h>
#include <math.h>

#include "base/alloc.h"
#include "base/text.h"
#include "config/sources.h"
#include "config/value.h"

#define DEFAULT_ROWS 20
#define UNSET UINT64_MAX

static const char *const names[] = {
	[QUERY_REPORT] = "report",   [QUERY_DIFF] = "diff",	      [QUERY_MERGE] = "merge",
	[QUERY_CHANGES] = "changes", [QUERY_INCIDENTS] = "incidents", [QUERY_SERVE] = "serve",
};

const struct command_row *query_command_row(const char *name)
{
	commands_for_each(command)
		if (command->options && command->options != settings &&
		    strcmp(command->name, name) == 0)
			return command;
	return NULL;
}

static int read_arguments(struct query *query, char **argv, struct error *err)
{
	const struct command_row *command = query_command_row(*argv);
	AUTO(assignments) struct assignments flags = {};
	bool has_flags = true;

	for (char **at = argv + 1; *at; at++) {
		if (!has_flags || **at != '-' || !(*at)[1])
			strings_add(&query->arguments, *at);
		else if (strcmp(*at, "--") == 0)
			has_flags = false;
		else if (strcmp(*at, "--help") == 0 || strcmp(*at, "-h") == 0)
			query->wants_help = true;
		else if (sources_read_flag(command, &at, &flags, err) < 0)
			return error_code(err);
	}
	vec_for_each(flag, &flags)
		if (value_parse(flag->setting, query, flag->value, err) < 0)
			return error_wrap(err, "--%s", flag->setting->name);
	return 0;
}

bool query_names_a_view(const struct query *query)
{
	return query->tree || query->lines || query->function || query->by || query->growth ||
	       query->timeline || query->wakers;
}

static int settle_output(struct query *query, struct error *err)
{
	bool is_given = query->format != NR_PROFILE_FORMATS;

	if (!query->output && (is_given || query->command == QUERY_MERGE))
		query->output = xstrdup("-");
	if (!is_given)
		query->format = query->command == QUERY_INCIDENTS ? PROFILE_FORMAT_HTML :
								    PROFILE_FORMAT_PPROF;
	if (!query->output)
		return 0;
	if (profile_format_settle(query->output, is_given, is_given, &query->format, err) < 0)
		return error_code(err);
	if (query->command == QUERY_INCIDENTS &&
	    (query->format != PROFILE_FORMAT_HTML || !query->arguments.len))
		return error_msg(
			err, -EINVAL,
			"-o writes the page of one incident, as in smolder incidents 3 -o x.html");
	if (query->command == QUERY_DIFF && !profile_format_is_graph(query->format))
		return error_msg(err, -EINVAL,
				 "a diff is written as .html or .svg; for text, leave out -o");
	if ((query->frames == FRAMES_APP || query->app) &&
	    !profile_format_is_graph(query->format) && !query->json && !query_names_a_view(query))
		return error_msg(err, -EINVAL,
				 "a converted file keeps all frames; to leave some out, use "
				 "--hide-kernel or --hide-system");
	if (query->split_by && strcmp(query->output, "-") == 0)
		return error_msg(err, -EINVAL,
				 "--split-by writes several files; name them with -o x.pb.gz");
	if ((query->json || query_names_a_view(query)) && strcmp(query->output, "-") == 0)
		return error_msg(err, -EINVAL, "%s and the output cannot share stdout; name a file",
				 query->json ? "--json" : "a table");
	return 0;
}

static int settle_gate(struct query *query, struct error *err)
{
	char *end;

	query->fail_share = -1;
	if (!query->fail_above)
		return 0;
	query->fail_share = strtod(query->fail_above, &end) / 100;
	if (end == query->fail_above || strcmp(text_trim(end), "%") != 0 ||
	    !isfinite(query->fail_share) || query->fail_share < 0)
		return error_msg(err, -EINVAL,
				 "--fail-above: '%.80s' is not a share; write one like 10%%",
				 query->fail_above);
	return 0;
}

int query_parse(struct query *query, char **argv, struct error *err)
{
	*query = (struct query){ .limit = UNSET, .frames = UINT_MAX, .format = NR_PROFILE_FORMATS };
	while (strcmp(names[query->command], *argv) != 0)
		query->command++;
	if (read_arguments(query, argv, err) < 0)
		return error_code(err);
	if (query->wants_help)
		return 0;
	query->frames_given = query->frames != UINT_MAX;
	if (!query->frames_given)
		query->frames = FRAMES_AUTO;
	if (query->limit == UNSET)
		query->limit = query->json ? 0 : DEFAULT_ROWS;
	if (query->command == QUERY_DIFF && query->arguments.len < 2)
		return error_msg(
			err, -EINVAL,
			"give BEFORE and AFTER: two files, two ranges of time such as 2h..1h, "
			"or two selectors such as service_version=1.2");
	if (query->command > QUERY_MERGE && query->arguments.len > 1)
		return error_msg(err, -EINVAL,
				 "'%.80s' is one argument too many; see smolder %s --help",
				 query->arguments.items[1], *argv);
	if (query->timeline && query->output)
		return error_msg(
			err, -EINVAL,
			"--timeline is for the terminal; a page has one already, so leave it out");
	if (query->growth && (query->timeline || query->wakers || query->tree || query->lines ||
			      query->function || query->by || query->output))
		return error_msg(err, -EINVAL,
				 "--growth goes with no other view or output; run it alone");
	return settle_output(query, err) ?: settle_gate(query, err);
}

void query_fini(struct query *query)
{
	const struct command_row *command = query_command_row(names[query->command]);

	for (size_t i = 0; i < *command->nr_options; i++)
		value_clear(&command->options[i], query);
	strings_fini(&query->arguments);
}
