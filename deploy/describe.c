/* Usage: describe man|bash|conf. Prints a packaged file, from the tables of config/. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "config/help.h"
#include "config/value.h"

#define CONF_WIDTH 80

#define options_for_each(it, command)                       \
	for (const struct setting *it = (command)->options; \
	     it && it < (command)->options + *(command)->nr_options; it++)

static const char man_head[] = ".TH SMOLDER 1 \"\" \"smolder " SMOLDER_VERSION "\"\n"
			       ".nh\n.ad l\n"
			       ".SH NAME\n"
			       "smolder \\- continuous CPU and heap profiler for Linux\n"
			       ".SH SYNOPSIS\n";

static const char man_description[] =
	".SH DESCRIPTION\n"
	"smolder shows where programs spend CPU time and allocate memory, with whole stacks\n"
	"even from stripped binaries built without frame pointers.\n"
	"It writes pprof files and folded stacks, and pushes to Pyroscope, Parca or an OTLP\n"
	"receiver. Profiling needs root.\n"
	".PP\n"
	"Each setting is a flag, a variable such as \\fBSMOLDER_STATE_DIR\\fR, and a key in the\n"
	"settings file. Flags win over variables, and variables over the file.\n";

static const char man_tail[] =
	".SH SIGNALS\n"
	"SIGHUP makes the daemon read its settings again.\n"
	"On SIGTERM or SIGINT it stores the open window and exits within five seconds.\n"
	".SH FILES\n"
	".TP\n.I " CONFIG_DEFAULT_FILE "\nThe settings.\n"
	".TP\n.I /var/lib/smolder\nThe daemon's profiles, for root and the group smolder.\n"
	".TP\n.I /var/cache/smolder\nSymbol indexes, which are safe to delete.\n"
	".TP\n.I /usr/lib/smolder/libsmolder\\-heap.so\n"
	"Gives heap profiles of a program that has it in \\fBLD_PRELOAD\\fR.\n"
	".SH SEE ALSO\n"
	"The whole manual is in \\fI/usr/share/doc/smolder\\fR.\n";

static const char conf_head[] =
	"# Settings of smolder, for the daemon and for --oneshot: see smolder(1).\n"
	"# After a change, run: systemctl reload smolder\n"
	"# With no url, profiles stay on this host, in /var/lib/smolder.\n";

static void print_roff(const char *font, const char *text)
{
	printf("\\&%s", font);
	for (; *text; text++) {
		if (*text == '-' || *text == '\\')
			fputs(*text == '-' ? "\\-" : "\\e", stdout);
		else
			putchar(*text);
	}
	puts("\\fR");
}

static const char *note_on(const struct setting *setting)
{
	if (setting->scope == SETTING_ONESHOT_ONLY)
		return " Only with --oneshot.";
	return setting->reloads ? " Reloadable." : "";
}

static void print_man_options(const struct command_row *command)
{
	printf(".SH OPTIONS%s%s\n", command->name ? " OF " : "", command->name ?: "");
	options_for_each(option, command) {
		AUTO(free) char *flag = help_flag(option);
		AUTO(free) char *help = help_text(option);
		AUTO(free) char *text = xasprintf("%s.%s", help, note_on(option));

		if (option->heading)
			printf(".SS %s\n", option->heading);
		puts(".TP");
		print_roff("\\fB", flag);
		print_roff("", text);
	}
}

static void print_man(void)
{
	fputs(man_head, stdout);
	commands_for_each(command) {
		AUTO(free) char *synopsis = help_synopsis(command);

		puts(".TP\n.B smolder\\c");
		print_roff(" ", synopsis);
		print_roff("", command->summary);
	}
	fputs(man_description, stdout);
	commands_for_each(command)
		if (command == commands || (command->options && command->options != settings))
			print_man_options(command);
	fputs(man_tail, stdout);
}

/* The arguments of compgen that offer a value for @option. */
static void print_offers(const struct setting *option)
{
	if (option->type == SETTING_CHOICE || option->type == SETTING_KINDS) {
		AUTO(free) char *choices = value_describe(option);

		fputs("-W '", stdout);
		for (const char *at = choices; *at; at++)
			if (*at != ',')
				putchar(*at);
		putchar('\'');
	} else if (strstr(option->placeholder, "DIR") || strstr(option->placeholder, "PATH")) {
		fputs("-d", stdout);
	} else {
		fputs(strstr(option->placeholder, "FILE") ? "-f" : "-W ''", stdout);
	}
}

static void print_bash_case(const char *pattern, const struct command_row *command)
{
	printf("\t%s)\n\t\tflags='", pattern);
	options_for_each(option, command)
		printf("--%s ", option->name);
	puts("--help'\n\t\tcase $prev in");
	options_for_each(option, command) {
		const char letter[] = { '|', '-', option->letter, '\0' };

		if (!option->placeholder)
			continue;
		printf("\t\t--%s%s) offers=(", option->name, option->letter ? letter : "");
		print_offers(option);
		puts(") ;;");
	}
	puts("\t\tesac\n\t\t;;");
}

static void print_bash(void)
{
	puts("# bash completion for smolder\n"
	     "_smolder() {\n"
	     "\tlocal cur prev words cword split flags offers=() i\n"
	     "\t_init_completion -s || return\n"
	     "\tfor ((i = 1; i < COMP_CWORD; i++)); do\n"
	     "\t\t[[ ${COMP_WORDS[i]} == -- ]] && _command_offset $((i + 1)) && return\n"
	     "\tdone\n"
	     "\tcase ${words[1]} in");
	commands_for_each(command)
		if (command->name && command->options != settings)
			print_bash_case(command->name, command);
	print_bash_case("*", commands);
	fputs("\tesac\n"
	      "\tif ((${#offers[@]})); then\n"
	      "\t\t[[ ${offers[0]} == -W ]] || compopt -o filenames 2>/dev/null\n"
	      "\telif [[ $cur == -* ]]; then\n"
	      "\t\toffers=(-W \"$flags\")\n"
	      "\telif ((cword == 1)); then\n"
	      "\t\toffers=(-W '",
	      stdout);
	commands_for_each(command)
		if (command->name)
			printf("%s ", command->name);
	puts("')\n"
	     "\telse\n"
	     "\t\t_filedir\n"
	     "\t\treturn\n"
	     "\tfi\n"
	     "\tmapfile -t COMPREPLY < <(compgen \"${offers[@]}\" -- \"$cur\")\n"
	     "} && complete -F _smolder smolder");
}

static void print_comment(const char *text)
{
	int column = printf("\n#") - 1;

	while (*text) {
		int len = (int)strcspn(text, " ");

		if (column + 1 + len > CONF_WIDTH)
			column = printf("\n#") - 1;
		column += printf(" %.*s", len, text);
		text += len + (text[len] == ' ');
	}
	putchar('\n');
}

static void print_conf(void)
{
	const char *heading = NULL;

	fputs(conf_head, stdout);
	settings_for_each(setting) {
		AUTO(free) char *help = help_text(setting);
		AUTO(free) char *text = xasprintf("%s.%s", help, note_on(setting));

		heading = setting->heading ?: heading;
		if (setting->scope == SETTING_ONESHOT_ONLY || setting == settings_find("config") ||
		    setting == settings_find("oneshot"))
			continue;
		if (heading)
			printf("\n### %s\n", TAKE(heading));
		print_comment(text);
		printf("#%s = %s\n", setting->name, setting->preset ?: setting->placeholder);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*print)(void);
	} files[] = { { "man", print_man }, { "bash", print_bash }, { "conf", print_conf } };

	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(files); i++) {
		if (strcmp(argv[1], files[i].name) == 0) {
			files[i].print();
			return fflush(stdout) != 0 || ferror(stdout);
		}
	}
	fputs("Usage: describe man|bash|conf\n", stderr);
	return 2;
}
