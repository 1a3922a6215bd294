/* `smolder check-config`. */
#include "config/config.h"

#include "base/alloc.h"
#include "base/text.h"
#include "config/help.h"
#include "config/value.h"

#define SOURCE_COLUMN 40

static char *describe_origin(const struct config *config, const struct setting *setting)
{
	const struct config_origin *origin = &config->origins[setting - settings];

	switch (origin->source) {
	case CONFIG_FROM_CREDENTIAL:
		return xstrdup("credential");
	case CONFIG_FROM_FILE:
		return xasprintf("%s:%d", config->file, origin->line);
	case CONFIG_FROM_ENV:
		return setting_variable(setting);
	case CONFIG_FROM_FLAG:
		return xstrdup("command line");
	default:
		return xstrdup("default");
	}
}

static void print_line(FILE *out, const char *prefix, const char *name, const char *value,
		       const char *origin)
{
	bool plain = !strpbrk(value, "#;\"' ");
	const char *quote = plain ? "" : strchr(value, '"') ? "'" : "\"";
	AUTO(free) char *pair = xasprintf("%s%s = %s%s%s", prefix, name, quote, value, quote);
	AUTO(free) char *line = xasprintf("%-*s # %s", SOURCE_COLUMN, pair, origin);
	size_t size = strlen(line) * 4 + 1;
	AUTO(free) char *escaped = xmalloc(size);

	fprintf(out, "%s\n", text_escape(escaped, size, line));
}

static void print_setting(FILE *out, const struct config *config, const struct setting *setting)
{
	AUTO(free) char *origin = describe_origin(config, setting);
	const char *prefix = setting == settings_find("config") ? "# " : "";
	size_t index = 0;

	for (char *value; (value = value_format(setting, config, index)); index++) {
		print_line(out, prefix, setting->name, value, origin);
		free(value);
	}
	if (!index)
		print_line(out, "# ", setting->name, "", origin);
}

int config_check(char **argv, char **envp, FILE *out, struct error *err)
{
	size_t count = 0;

	while (argv[count])
		count++;

	AUTO(free) char **args = xmemdup(argv, (count + 1) * sizeof(*argv));
	AUTO(free) char *file_flag = NULL;
	AUTO(config) struct config config = { 0 };

	if (count > 1 && argv[1][0] != '-') {
		file_flag = xasprintf("--config=%s", argv[1]);
		args[1] = file_flag;
	}
	if (config_load(&config, args, envp, err) < 0)
		return error_code(err);
	if (config.action == CONFIG_SHOW_HELP)
		help_print_command(commands_find("check-config"), out);
	else if (config.action == CONFIG_SHOW_VERSION)
		config_print_version(out);
	else
		settings_for_each(setting)
			if (setting_applies(setting, config.oneshot))
				print_setting(out, &config, setting);
	return 0;
}
