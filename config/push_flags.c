#include "config/push_flags.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "config/moment.h"
#include "config/query.h"
#include "config/sources.h"
#include "config/value.h"

#define SETTINGS_STRUCT struct push_flags
#include "config/fields.h"

/* clang-format off */
const struct setting push_options[] = {
	{ .heading = "What to send",
	  .name = "since", TEXT(since, "TIME"),
	  .help = "The windows that end after this: 10m (ago), 03:15 or 2030-01-31 03:15" },
	{ .name = "until", TEXT(until, "TIME"),
	  .help = "The windows that start before this" },
};
/* clang-format on */

const size_t nr_push_options = ARRAY_SIZE(push_options);

/* Leaves *@at on the last argument that it used. A flag of the daemon's goes to @passed_on. */
static int read_flag(struct push_flags *flags, char ***at, struct strings *passed_on,
		     struct error *err)
{
	char **first = *at;
	const char *start = *first + strspn(*first, "-");
	AUTO(free) char *name = xstrndup(start, strcspn(start, "="));
	bool is_ours = settings_nearest_in(push_options, nr_push_options, name, true);
	AUTO(assignments) struct assignments read = {};

	is_ours |= settings_find_in(push_options, nr_push_options, name) != NULL;
	if (sources_read_flag(is_ours ? query_command_row("push") : commands, at, &read, err) < 0)
		return error_code(err);
	if (is_ours)
		return value_parse(read.items->setting, flags, read.items->value, err) < 0 ?
			       error_wrap(err, "--%s", name) :
			       0;
	for (char **arg = first; arg <= *at; arg++)
		strings_add(passed_on, *arg);
	if (read.items->setting != settings_find("label"))
		return 0;

	AUTO(config) struct config alone = {};

	if (value_parse(read.items->setting, &alone, read.items->value, err) < 0)
		return error_wrap(err, "--label");
	labels_set_all(&flags->given_labels, &alone.labels);
	return 0;
}

static int settle_range(struct push_flags *flags, struct error *err)
{
	uint64_t now_ns = clock_unix_ns();

	if (flags->since && moment_parse(flags->since, now_ns, &flags->since_ns, err) < 0)
		return error_wrap(err, "--since");
	if (flags->until && moment_parse(flags->until, now_ns, &flags->until_ns, err) < 0)
		return error_wrap(err, "--until");
	if (flags->since_ns >= flags->until_ns)
		return error_msg(err, -EINVAL, "--since is not before --until; swap them");
	/* Or the server would get a day of what it has already. */
	if (!flags->paths.len && !flags->since && !flags->until)
		return error_msg(
			err, -EINVAL,
			"say what to send: a range of the store, as in --since 30m, or files");
	return 0;
}

int push_flags_parse(struct push_flags *flags, char **argv, char **envp, struct error *err)
{
	AUTO(strings) struct strings passed_on = {};
	bool has_flags = true;

	*flags = (struct push_flags){ .until_ns = UINT64_MAX };
	strings_add(&passed_on, *argv);
	for (char **at = argv + 1; *at; at++) {
		bool is_flag = has_flags && **at == '-' && (*at)[1];

		flags->wants_help = is_flag && (!strcmp(*at, "--help") || !strcmp(*at, "-h"));
		if (flags->wants_help)
			return 0;
		if (!is_flag)
			strings_add(&flags->paths, *at);
		else if (strcmp(*at, "--") == 0)
			has_flags = false;
		else if (read_flag(flags, &at, &passed_on, err) < 0)
			return error_code(err);
	}
	vec_push(&passed_on, NULL);
	if (config_load(&flags->config, passed_on.items, envp, err) < 0)
		return error_code(err);
	if (!flags->config.url)
		return error_msg(
			err, -EINVAL,
			"there is no server to push to; give --url, or set url in the settings file");
	return settle_range(flags, err);
}

void push_flags_fini(struct push_flags *flags)
{
	strings_fini(&flags->paths);
	free(flags->since);
	free(flags->until);
	labels_fini(&flags->given_labels);
	config_fini(&flags->config);
}
