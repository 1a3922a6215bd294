#include "config/sources.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/url.h"
#include "config/spelling.h"

static int refuse_flag(const struct command_row *command, const char *dashes, const char *name,
		       struct error *err)
{
	static const char *const actions[] = { "help", "version", NULL };
	const struct setting *setting =
		settings_nearest_in(command->options, *command->nr_options, name, false);
	int action = spelling_nearest(name, actions, false);
	const char *nearest = action >= 0 ? actions[action] : setting ? setting->name : NULL;

	if (nearest)
		return error_msg(err, -EINVAL, "unknown flag %s%.80s; did you mean --%s?", dashes,
				 name, nearest);
	return error_msg(err, -EINVAL, "unknown flag %s%.80s; see smolder %s%s--help", dashes, name,
			 command->name ?: "", command->name ? " " : "");
}

static const char *nearest_command(const char *word)
{
	AUTO(free) const char **names = xcalloc(nr_commands + 1, sizeof(*names));
	size_t count = 0;

	commands_for_each(command)
		if (command->name)
			names[count++] = command->name;

	int nearest = spelling_nearest(word, names, false);

	return nearest >= 0 ? names[nearest] : NULL;
}

/* @program is our own name, or a subcommand's. */
static int refuse_argument(const char *program, const char *arg, struct error *err)
{
	AUTO(free) char *shown = url_redact(arg);
	const char *meant = nearest_command(arg);

	if (commands_find(program))
		return error_msg(err, -EINVAL, "unexpected argument '%.80s'; see smolder %s --help",
				 shown, program);
	if (meant)
		return error_msg(
			err, -EINVAL,
			"unexpected argument '%.80s'; for the subcommand, write smolder %s, and then its flags",
			shown, meant);
	return error_msg(
		err, -EINVAL,
		"unexpected argument '%.80s'; to profile a command, write smolder --oneshot -- COMMAND, or see smolder --help",
		shown);
}

/* Sets *@value if @arg carries one, as in --x=v and -xv. NULL, with @err set, if it is unknown. */
static const struct setting *identify(const struct command_row *command, const char *arg,
				      const char **value, struct error *err)
{
	bool is_long = arg[1] == '-';
	const char *start = arg + (is_long ? 2 : 1);
	size_t len = strcspn(start, "=");
	AUTO(free) char *name = xstrndup(start, len);
	const struct setting *named =
		settings_find_in(command->options, *command->nr_options, name);

	if (is_long && named) {
		*value = start[len] ? start + len + 1 : NULL;
		return named;
	}
	/* "-oneshot" and "-output" lack a dash; they are not -o with a file's name. */
	for (const struct setting *setting = command->options;
	     setting < command->options + *command->nr_options; setting++) {
		if (!is_long && !named && setting->letter == *start) {
			*value = start[1] ? start + 1 + (start[1] == '=') : NULL;
			return setting;
		}
	}
	refuse_flag(command, is_long ? "--" : "-", name, err);
	return NULL;
}

int sources_read_flag(const struct command_row *command, char ***at, struct assignments *out,
		      struct error *err)
{
	const char *value = NULL;
	const struct setting *setting = identify(command, **at, &value, err);
	const char *next = (*at)[1];

	if (!setting)
		return error_code(err);
	if (!value && setting->type == SETTING_SWITCH)
		value = "true";
	if (!value && (!next || text_starts_with(next, "--")))
		return error_msg(err, -EINVAL, "--%s needs a value; write --%s %s", setting->name,
				 setting->name, setting->placeholder);
	if (!value) {
		value = next;
		++*at;
	}
	vec_push(out, (struct assignment){ setting, xstrdup(value), { CONFIG_FROM_FLAG } });
	return 0;
}

int sources_read_flags(char **argv, struct config *config, struct assignments *out,
		       struct error *err)
{
	for (char **at = *argv ? argv + 1 : argv; *at && config->action == CONFIG_RUN; at++) {
		const char *arg = *at;

		if (strcmp(arg, "--") == 0) {
			config->command = at + 1;
			if (!at[1])
				return error_msg(
					err, -EINVAL,
					"nothing follows --; put the command to profile there");
			break;
		}
		if (strcmp(arg, "--help") == 0 || strcmp(arg, "-h") == 0)
			config->action = CONFIG_SHOW_HELP;
		else if (strcmp(arg, "--version") == 0 || strcmp(arg, "-V") == 0)
			config->action = CONFIG_SHOW_VERSION;
		else if (arg[0] != '-' || !arg[1])
			return refuse_argument(*argv, arg, err);
		else if (sources_read_flag(commands, &at, out, err) < 0)
			return error_code(err);
	}
	return 0;
}
