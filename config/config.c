#include "config/config.h"

#include "base/address.h"
#include "base/alloc.h"
#include "base/text.h"
#include "config/sources.h"
#include "config/value.h"

static struct config_origin *origin_of(struct config *config, const struct setting *setting)
{
	return &config->origins[setting - settings];
}

static enum config_source source_of(struct config *config, const char *name)
{
	return origin_of(config, settings_find(name))->source;
}

/* Puts where @setting was given, as the user wrote it, before the message. */
static int blame(struct config *config, const struct setting *setting, struct error *err)
{
	const struct config_origin *origin = origin_of(config, setting);
	AUTO(free) char *variable = setting_variable(setting);

	if (origin->source == CONFIG_FROM_FILE)
		return error_wrap(err, "%s:%d: %s", config->file, origin->line, setting->name);
	if (origin->source == CONFIG_FROM_ENV)
		return error_wrap(err, "%s", variable);
	return error_wrap(err, "--%s", setting->name);
}

/* A flag for one run must not undo what the file keeps from being profiled. */
static bool accumulates(const struct setting *setting)
{
	return setting->type == SETTING_LABELS || setting == settings_find("exclude");
}

/* Sources come weakest first. A stronger one replaces most lists. */
static int apply(struct config *config, const struct assignments *assignments, struct error *err)
{
	vec_for_each(assignment, assignments) {
		const struct setting *setting = assignment->setting;
		struct config_origin *origin = origin_of(config, setting);

		if (origin->source != assignment->origin.source && !accumulates(setting))
			value_clear(setting, config);
		*origin = assignment->origin;
		if (value_parse(setting, config, assignment->value, err) < 0)
			return blame(config, setting, err);
	}
	return 0;
}

static void forget(struct config *config, const struct setting *setting)
{
	value_clear(setting, config);
	*origin_of(config, setting) = (struct config_origin){ CONFIG_FROM_DEFAULT };
}

static char *choose_file(const struct assignments *env, const struct assignments *flags)
{
	const struct setting *setting = settings_find("config");
	const char *path = NULL;

	vec_for_each(assignment, env)
		path = assignment->setting == setting ? assignment->value : path;
	vec_for_each(assignment, flags)
		path = assignment->setting == setting ? assignment->value : path;
	if (!path && access(CONFIG_DEFAULT_FILE, F_OK) == 0)
		path = CONFIG_DEFAULT_FILE;
	return path && *path ? xstrdup(path) : NULL;
}

/* One file and one environment serve both modes, so only a flag for the other mode is an error. */
static int check_mode(struct config *config, struct error *err)
{
	if (config->command && !config->oneshot)
		return error_msg(err, -EINVAL, "the daemon does not run a command; add --oneshot");
	settings_for_each(setting) {
		enum config_source source = origin_of(config, setting)->source;

		if (setting_applies(setting, config->oneshot) || source == CONFIG_FROM_DEFAULT)
			continue;
		if (source == CONFIG_FROM_FLAG && config->oneshot)
			return error_msg(err, -EINVAL,
					 "--%s is for the daemon; leave out either it or --oneshot",
					 setting->name);
		if (source == CONFIG_FROM_FLAG)
			return error_msg(
				err, -EINVAL,
				"--%s is for a single profile; add --oneshot, or leave it out",
				setting->name);
		if (!config->oneshot && config->log_level >= LOG_LEVEL_WARN)
			log_warn("the setting %s has no effect without --oneshot", setting->name);
		forget(config, setting);
	}
	return 0;
}

/*
 * The targets are one choice: `--pid 7` does not also profile the file's cgroup, nor heed its list.
 */
static void settle_targets(struct config *config)
{
	static const char *const names[] = { "pid", "cgroup", "unit", "pod", "container", "comm" };
	enum config_source strongest = config->command ? CONFIG_FROM_FLAG : CONFIG_FROM_DEFAULT;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		strongest = MAX(strongest, source_of(config, names[i]));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (source_of(config, names[i]) < strongest)
			forget(config, settings_find(names[i]));
	if (source_of(config, "include") < strongest)
		forget(config, settings_find("include"));
}

static int apply_presets(struct config *config, struct error *err)
{
	settings_for_each(setting) {
		const char *preset =
			(config->oneshot ? setting->oneshot_preset : NULL) ?: setting->preset;

		if (preset && origin_of(config, setting)->source == CONFIG_FROM_DEFAULT &&
		    value_parse(setting, config, preset, err) < 0)
			return blame(config, setting, err);
	}
	if (source_of(config, "duration") == CONFIG_FROM_DEFAULT &&
	    (config->command || !config->oneshot))
		config->duration_ns = 0;
	return 0;
}

static int settle_format(struct config *config, struct error *err)
{
	enum config_source source = source_of(config, "format");
	enum profile_format named = config->format;

	if (!config->output)
		return 0;
	if (strcmp(config->output, "-") == 0 && __builtin_popcount(config->kinds) > 1)
		return error_msg(
			err, -EINVAL,
			"stdout can take only one kind of profile; name a file, or choose one with --profile");
	if (profile_format_settle(config->output, source != CONFIG_FROM_DEFAULT,
				  source >= source_of(config, "output"), &named, err) < 0)
		return error_code(err);
	if (named != config->format)
		*origin_of(config, settings_find("format")) =
			*origin_of(config, settings_find("output"));
	config->format = named;
	return 0;
}

static int check_sample_type(struct config *config, struct error *err)
{
	AUTO(bytes) struct bytes known = { 0 };

	if (!config->sample_type)
		return 0;
	if (config->format == PROFILE_FORMAT_PPROF &&
	    source_of(config, "sample-type") == CONFIG_FROM_FLAG)
		return error_msg(
			err, -EINVAL,
			"a pprof file holds every sample type; leave it out, or write folded stacks");
	for (enum profile_kind kind = 0; kind < NR_PROFILE_KINDS; kind++) {
		if (!(config->kinds & PROFILE_KIND_BIT(kind)))
			continue;
		if (profile_kind_find_type(kind, config->sample_type) >= 0)
			return 0;
		for (size_t i = 0; i < profile_kinds[kind].nr_types; i++) {
			const char *type = profile_kinds[kind].types[i].type;

			vec_append(&known, ", ", known.len ? 2 : 0);
			vec_append(&known, type, strlen(type));
		}
	}
	vec_push(&known, '\0');
	return error_msg(err, -EINVAL,
			 "the chosen profiles have no '%.80s'; choose from %s, or change --profile",
			 config->sample_type, (const char *)known.items);
}

static int check_heap_mode(const struct config *config, struct error *err)
{
	if (config->heap_mode == CONFIG_HEAP_OFF && config_wants(config, PROFILE_MEMORY))
		return error_msg(err, -EINVAL,
				 "off leaves --profile memory with no source; choose auto");
	if (config->heap_mode != CONFIG_HEAP_INJECT)
		return 0;
	if (!config->pids.len || config->cgroups.len || config->command)
		return error_msg(
			err, -EINVAL,
			"inject changes only processes that you name; choose them by --pid alone");
	if (!config_wants(config, PROFILE_MEMORY))
		return error_msg(err, -EINVAL, "inject is for heap profiles; add --profile memory");
	return 0;
}

static int check_no_children(const struct config *config, struct error *err)
{
	if (config->no_children && config->pids.len && config->command)
		return error_msg(
			err, -EINVAL,
			"a command's children are always followed; profile the --pid on its own");
	return 0;
}

static int check_label_count(const struct config *config, struct error *err)
{
	size_t most = protocol_max_labels(protocol_get(config->protocol));

	if (config->labels.len - !!labels_get(&config->labels, PROFILE_LABEL_SERVICE) > most)
		return error_msg(err, -EINVAL,
				 "this protocol has no room for so many labels; give at most %zu",
				 most);
	return 0;
}

static int check_no_dot(const struct config *config, const char *key, struct error *err)
{
	if (strchr(key, '.') && !protocol_takes_dots(protocol_get(config->protocol)))
		return error_msg(
			err, -EINVAL,
			"'%.80s' cannot name a label with this protocol; write _ for each dot, or use --protocol otlp",
			key);
	return 0;
}

static int check_label_names(struct config *config, struct error *err)
{
	vec_for_each(label, &config->labels)
		if (check_no_dot(config, label->key, err) < 0)
			return blame(config, settings_find("label"), err);
	vec_for_each(text, &config->rules.relabel) {
		AUTO(relabel) struct relabel rule = {};

		if (relabel_parse(&rule, *text, err) < 0 ||
		    check_no_dot(config, relabel_new_key(&rule) ?: "", err) < 0)
			return blame(config, settings_find("relabel"), err);
	}
	return 0;
}

int config_load(struct config *config, char **argv, char **envp, struct error *err)
{
	AUTO(assignments) struct assignments flags = { 0 };
	AUTO(assignments) struct assignments env = { 0 };
	AUTO(assignments) struct assignments file = { 0 };
	AUTO(assignments) struct assignments credentials = { 0 };

	*config = (struct config){ .log_level = LOG_LEVEL_INFO };
	if (sources_read_flags(argv, config, &flags, err) < 0)
		return error_code(err);
	if (config->action != CONFIG_RUN)
		return 0;
	if (sources_read_env(envp, &env, err) < 0)
		return error_code(err);
	sources_read_credentials(envp, &credentials);
	config->file = choose_file(&env, &flags);
	if (config->file && sources_read_file(config->file, &file, err) < 0)
		return error_code(err);
	if (apply(config, &credentials, err) < 0 || apply(config, &file, err) < 0 ||
	    apply(config, &env, err) < 0 || apply(config, &flags, err) < 0 ||
	    check_mode(config, err) < 0 || apply_presets(config, err) < 0)
		return error_code(err);
	settle_targets(config);
	if (settle_format(config, err) < 0)
		return blame(config, settings_find("output"), err);
	if (check_heap_mode(config, err) < 0)
		return blame(config, settings_find("heap-mode"), err);
	if (check_no_children(config, err) < 0)
		return blame(config, settings_find("no-children"), err);
	if (check_sample_type(config, err) < 0)
		return blame(config, settings_find("sample-type"), err);
	if (config->listen && address_parse(config->listen, &(struct address){}, err) < 0)
		return blame(config, settings_find("listen"), err);
	if (check_label_count(config, err) < 0)
		return blame(config, settings_find("label"), err);
	return check_label_names(config, err) ?:
						http_options_check(&config->http, config->url, err);
}

void config_fini(struct config *config)
{
	settings_for_each(setting)
		value_clear(setting, config);
}
