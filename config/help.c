/* The settings table as text: --help, and the tables of docs/settings.md. */
#include "config/config.h"

#include "base/alloc.h"
#include "config/value.h"

#define HELP_COLUMN 32
#define HELP_WIDTH 80

static const char usage[] =
	"Usage: smolder --oneshot [FLAG]... [-- COMMAND...]   take one profile\n"
	"       smolder [FLAG]...                             profile continuously\n"
	"       smolder check-config [FILE] [FLAG]...         show the settings in effect\n"
	"       smolder doctor [--pid PID] [FLAG]...          find what spoils profiles\n"
	"\n"
	"Examples:\n"
	"  sudo smolder --oneshot -o xz.pb.gz -- xz -k big.tar\n"
	"  sudo smolder --oneshot --profile memory --pid 1234 --duration 10s\n"
	"  sudo smolder --url http://localhost:4040 --label env=prod\n";

static const char epilogue[] =
	"\n"
	"Each setting is also a variable, as in SMOLDER_STATE_DIR, and a key in the\n"
	"settings file, as in \"state-dir = DIR\". Flags win over variables, and\n"
	"variables over the file.\n";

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

static char *describe_flag(const struct setting *setting)
{
	const char letter[] = { '-', setting->letter, ',', ' ', '\0' };

	return xasprintf("%s--%s%s%s", setting->letter ? letter : "", setting->name,
			 setting->placeholder ? " " : "", setting->placeholder ?: "");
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

void config_print_help(FILE *out)
{
	fputs(usage, out);
	settings_for_each(setting) {
		AUTO(free) char *flag = describe_flag(setting);
		AUTO(free) char *preset = describe_default(setting);
		AUTO(free) char *choices = setting->max ? NULL : value_describe(setting);
		AUTO(free)
		char *text = xasprintf(
			"%s%s%s%s%s%s%s", setting->help, choices ? ": " : "", choices ?: "",
			setting_is_list(setting) && !choices ? ". Repeatable" : "",
			preset ? " (default: " : "", preset ?: "", preset ? ")" : "");

		if (setting->heading)
			fprintf(out, "\n%s:\n", setting->heading);
		print_entry(out, flag, text);
	}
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
		AUTO(free) char *flag = describe_flag(setting);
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
