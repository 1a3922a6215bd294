/* The settings table as text: --help, and the tables of docs/reference/settings.md. */
#include "config/help.h"

#include "base/alloc.h"
#include "config/value.h"

#define SYNOPSIS_WIDTH 37
#define HELP_COLUMN 32
#define HELP_WIDTH 80

static const char examples[] =
	"\n"
	"Examples:\n"
	"  sudo smolder --oneshot -o xz.pb.gz -- xz -k big.tar\n"
	"  sudo smolder --oneshot --profile memory --pid 1234 --duration 10s\n"
	"  sudo smolder --url http://localhost:4040 --label env=prod\n";

static const char epilogue[] =
	"\n"
	"Each setting is also a variable, as in SMOLDER_STATE_DIR, and a key in the\n"
	"settings file, as in \"state-dir = DIR\". Flags win over variables, and\n"
	"variables over the file. Each subcommand has its own --help.\n";

/* NULL if there is none to show. */
static char *describe_default(const struct setting *setting)
{
	if (!setting->preset || setting->type == SETTING_SWITCH)
		return NULL;
	if (setting->oneshot_preset)
		return xasprintf("%s, or %s with --oneshot", setting->preset,
				 setting->oneshot_preset);
	return xstrdup(setting->preset);
}

char *help_flag(const struct setting *setting)
{
	const char letter[] = { '-', setting->letter, ',', ' ', '\0' };

	return xasprintf("%s--%s%s%s", setting->letter ? letter : "", setting->name,
			 setting->placeholder ? " " : "", setting->placeholder ?: "");
}

char *help_text(const struct setting *setting)
{
	AUTO(free) char *preset = describe_default(setting);
	AUTO(free) char *choices = setting->max ? NULL : value_describe(setting);

	return xasprintf("%s%s%s%s%s%s%s", setting->help, choices ? ": " : "", choices ?: "",
			 setting_is_list(setting) && !choices ? ". Repeatable" : "",
			 preset ? " (default: " : "", preset ?: "", preset ? ")" : "");
}

char *help_synopsis(const struct command_row *command)
{
	return xasprintf("%s%s%s", command->name ?: "", command->name ? " " : "",
			 command->synopsis);
}

static void print_entry(FILE *out, const char *flag, const char *text)
{
	int column = fprintf(out, "  %s%s", flag[1] == '-' ? "    " : "", flag);

	while (*text) {
		int len = (int)strcspn(text, " ");

		if (column + 1 + len > HELP_WIDTH) {
			fputc('\n', out);
			column = 0;
		}
		column += fprintf(out, "%*s%.*s", MAX(HELP_COLUMN - column, 1), "", len, text);
		text += len + (text[len] == ' ');
	}
	fputc('\n', out);
}

static void print_option(FILE *out, const struct setting *setting)
{
	AUTO(free) char *flag = help_flag(setting);
	AUTO(free) char *text = help_text(setting);

	print_entry(out, flag, text);
}

static void print_options(const struct command_row *command, FILE *out)
{
	for (const struct setting *setting = command->options;
	     setting < command->options + *command->nr_options; setting++) {
		if (setting->heading)
			fprintf(out, "\n%s:\n", setting->heading);
		print_option(out, setting);
	}
}

void help_print_command(const struct command_row *command, FILE *out)
{
	AUTO(free) char *synopsis = help_synopsis(command);

	fprintf(out, "Usage: smolder %s\n\n%s", synopsis, command->details);
	if (!command->options)
		return;
	if (command->options != settings)
		print_options(command, out);
	if (command->settings)
		fputs("\nIt takes the daemon's settings, which smolder --help lists. Among them:\n",
		      out);
	for (const char *const *name = command->settings; name && *name; name++)
		print_option(out, settings_find(*name));
	print_entry(out, "-h, --help", "Show this help");
}

void config_print_help(FILE *out)
{
	commands_for_each(command) {
		AUTO(free) char *synopsis = help_synopsis(command);

		fprintf(out, "%6s smolder %-*s %s\n", command == commands ? "Usage:" : "",
			SYNOPSIS_WIDTH, synopsis, command->summary);
	}
	fputs(examples, out);
	print_options(commands, out);
	print_entry(out, "-h, --help", "Show this help");
	print_entry(out, "-V, --version", "Show the version");
	fputs(epilogue, out);
}

void config_print_version(FILE *out)
{
	fputs("smolder " SMOLDER_VERSION "\n", out);
}

void config_print_reference(FILE *out)
{
	static const char *const scopes[] = { [SETTING_ANY_MODE] = "",
					      [SETTING_ONESHOT_ONLY] = " Only with `--oneshot`.",
					      [SETTING_DAEMON_ONLY] = " Daemon only." };

	settings_for_each(setting) {
		AUTO(free) char *flag = help_flag(setting);
		AUTO(free) char *preset = describe_default(setting);
		AUTO(free) char *values = value_describe(setting);

		if (setting->heading)
			fprintf(out,
				"\n## %s\n\n| Setting | Default | Values | Meaning |\n| --- | --- | --- | --- |\n",
				setting->heading);
		fprintf(out, "| `%s` | %s | %s | %s.%s%s%s |\n", flag, preset ?: "", values ?: "",
			setting->help, setting_is_list(setting) ? " Repeatable." : "",
			scopes[setting->scope], setting->reloads ? " Reloadable." : "");
	}
}
