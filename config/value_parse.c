#include "config/value.h"

#include <ctype.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/url.h"
#include "config/spelling.h"

/* Pyroscope's limits. Of its 30 labels, __name__ and __delta__ take two and service_name one. */
#define MAX_LABELS 27
#define BLANKS " \t"

/* Unlike text_trim(), it keeps line ends, for the parsers to refuse. */
static char *trimmed_copy(const char *text, size_t len)
{
	for (; len && isblank((unsigned char)*text); len--)
		text++;
	while (len && isblank((unsigned char)text[len - 1]))
		len--;
	return xstrndup(text, len);
}

static int parse_choice(const char *const *names, const char *text, unsigned int *index,
			struct error *err)
{
	for (unsigned int i = 0; names[i]; i++) {
		if (spelling_equal(text, names[i])) {
			*index = i;
			return 0;
		}
	}

	AUTO(free) char *all = value_join(names, ", ");
	int nearest = spelling_nearest(text, names, false);

	if (nearest >= 0)
		return error_msg(err, -EINVAL, "'%.80s' is not one of %s; did you mean %s?", text,
				 all, names[nearest]);
	return error_msg(err, -EINVAL, "'%.80s' is unknown; choose from %s", text, all);
}

static int parse_switch(const char *text, bool *value, struct error *err)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (spelling_equal(text, words[i])) {
			*value = i % 2;
			return 0;
		}
	}
	return error_msg(err, -EINVAL, "'%.80s' is neither on nor off; write true or false", text);
}

static int parse_quantity(const struct setting *setting, const char *text, uint64_t *value,
			  struct error *err)
{
	static const char *const advice[] = {
		[QUANTITY_NUMBER] = "a whole number; write digits only",
		[QUANTITY_SIZE] = "a size; write bytes or add a unit, as in 4096, 512KiB or 1.5GiB",
		[QUANTITY_SHARE] = "a share; write a percentage above 0, as in 5% or 0.5%, or off",
		[QUANTITY_DURATION] =
			"a duration; write a number and a unit, as in 500ms, 30s or 1h30m",
	};
	AUTO(free) char *range = value_describe(setting);

	if (setting->may_be_auto && spelling_equal(text, "auto")) {
		*value = CONFIG_AUTO;
		return 0;
	}
	if (!quantity_parse(value_quantity(setting), text, value))
		return error_msg(err, -EINVAL, "'%.80s' is not %s", text,
				 advice[value_quantity(setting)]);
	if (*value < setting->min || *value > setting->max)
		return error_msg(err, -ERANGE, "'%.80s' is out of range; choose from %s", text,
				 range);
	return 0;
}

static int parse_text(const struct setting *setting, const char *text, char **value,
		      struct error *err)
{
	if (!*text && setting->preset)
		return error_msg(err, -EINVAL,
				 "the value is empty; leave the setting out to get %s",
				 setting->preset);
	if (*text && setting->type == SETTING_URL && url_check(text, err) < 0) {
		AUTO(free) char *shown = url_redact(text);

		error_prepend(err, "'%.200s' is not a server's URL", shown);
		return error_remedy(err, "write one like http://localhost:4040");
	}
	free(*value);
	*value = *text ? xstrdup(text) : NULL;
	return 0;
}

static int add_kind(const char *text, unsigned int *kinds, struct error *err)
{
	const char *names[NR_PROFILE_KINDS + 1];
	unsigned int kind = 0;

	value_list_kinds(UINT_MAX, names);
	if (parse_choice(names, text, &kind, err) < 0)
		return error_code(err);
	*kinds |= PROFILE_KIND_BIT(kind);
	return 0;
}

static int add_pid(const char *text, struct config_pids *pids, struct error *err)
{
	uint64_t pid = 0;

	if (!quantity_parse(QUANTITY_NUMBER, text, &pid) || !pid || pid > INT_MAX)
		return error_msg(
			err, -EINVAL,
			"'%.80s' is not a process id; give a positive number, as pgrep prints",
			text);
	vec_for_each(known, pids)
		if (*known == (pid_t)pid)
			return 0;
	vec_push(pids, (pid_t)pid);
	return 0;
}

static int add_path(const char *text, struct strings *paths, struct error *err)
{
	if (!*text)
		return error_msg(err, -EINVAL,
				 "the path is empty; give one, or leave the setting out");
	strings_add(paths, text);
	return 0;
}

static int check_label(const char *key, const char *value, struct error *err)
{
	if (labels_check_key(key, err) < 0)
		return error_code(err);
	if (!*value)
		return error_msg(err, -EINVAL,
				 "label %.80s has no value; give one, or leave it out", key);
	if (strlen(value) > LABELS_MAX_VALUE_BYTES || !utf8_valid(value, strlen(value)))
		return error_msg(
			err, -EINVAL,
			"servers would refuse the value of label %.80s; use up to %d bytes of UTF-8",
			key, LABELS_MAX_VALUE_BYTES);
	return 0;
}

static int add_label(const char *text, struct labels *labels, struct error *err)
{
	const char *equals = strchr(text, '=');

	if (!equals)
		return error_msg(err, -EINVAL,
				 "'%.80s' has no '='; write KEY=VALUE, as in env=prod", text);

	AUTO(free) char *key = trimmed_copy(text, (size_t)(equals - text));
	AUTO(free) char *given = trimmed_copy(equals + 1, strlen(equals + 1));
	const char *value = text_unquote(given); /* env="prod", as a selector would have it */

	if (check_label(key, value, err) < 0)
		return error_code(err);
	labels_set(labels, key, value);
	if (labels->len - (labels_get(labels, PROFILE_LABEL_SERVICE) ? 1 : 0) > MAX_LABELS)
		return error_msg(err, -EINVAL,
				 "servers would refuse so many labels; give at most %d",
				 MAX_LABELS);
	return 0;
}

/* Paths and label values may hold commas, so there one separates only before another item. */
static bool starts_item(const struct setting *setting, const char *text)
{
	text += strspn(text, BLANKS);
	if (setting->type == SETTING_PATHS)
		return *text == '/';
	text += strspn(text, LABELS_KEY_CHARS ".-");
	return text[strspn(text, BLANKS)] == '=';
}

static size_t item_len(const struct setting *setting, const char *text)
{
	if (setting->type == SETTING_KINDS || setting->type == SETTING_PIDS)
		return strcspn(text, ",\n" BLANKS);

	const char *end = strchrnul(text, ',');

	while (*end && !starts_item(setting, end + 1))
		end = strchrnul(end + 1, ',');
	return (size_t)(end - text);
}

static int parse_list(const struct setting *setting, void *list, const char *text,
		      struct error *err)
{
	int code;

	do {
		size_t len = item_len(setting, text);
		AUTO(free) char *item = trimmed_copy(text, len);

		if (setting->type == SETTING_KINDS)
			code = add_kind(item, list, err);
		else if (setting->type == SETTING_PIDS)
			code = add_pid(item, list, err);
		else if (setting->type == SETTING_PATHS)
			code = add_path(item, list, err);
		else
			code = add_label(item, list, err);
		text += len + strspn(text + len, ",\n" BLANKS);
	} while (!code && *text);
	return code;
}

static int parse_items(const struct setting *setting, struct strings *items, char *text,
		       struct error *err)
{
	if (!*text)
		return error_msg(err, -EINVAL, "the value is empty; give one, or leave it out");
	for (char *item; (item = strsep(&text, setting->separators));) {
		item = text_trim(item);
		if (!*item)
			continue;
		if (setting->check && setting->check(item, err) < 0)
			return error_code(err);
		if (items->len == setting->max_items)
			return error_msg(err, -E2BIG, "there are too many; give at most %zu",
					 setting->max_items);
		strings_add(items, item);
	}
	return 0;
}

int value_parse(const struct setting *setting, void *config, const char *text, struct error *err)
{
	AUTO(free) char *trimmed = trimmed_copy(text, strlen(text));
	void *at = value_member(setting, config);

	switch (setting->type) {
	case SETTING_SWITCH:
		return parse_switch(trimmed, at, err);
	case SETTING_NUMBER:
	case SETTING_SIZE:
	case SETTING_DURATION:
	case SETTING_SHARE:
		return parse_quantity(setting, trimmed, at, err);
	case SETTING_CHOICE:
		return parse_choice(setting->choices, trimmed, at, err);
	case SETTING_TEXT:
		return parse_text(setting, text, at, err);
	case SETTING_URL:
		return parse_text(setting, trimmed, at, err);
	case SETTING_HEADERS:
		return http_options_parse_header(trimmed, at, err);
	case SETTING_ITEMS:
		return parse_items(setting, at, trimmed, err);
	default:
		return parse_list(setting, at, trimmed, err);
	}
}
