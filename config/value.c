#include "config/value.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/url.h"

enum quantity value_quantity(const struct setting *setting)
{
	if (setting->type == SETTING_NUMBER)
		return QUANTITY_NUMBER;
	if (setting->type == SETTING_SHARE)
		return QUANTITY_SHARE;
	return setting->type == SETTING_SIZE ? QUANTITY_SIZE : QUANTITY_DURATION;
}

char *value_join(const char *const *names, const char *separator)
{
	struct strings borrowed = { (char **)names };

	while (names[borrowed.len])
		borrowed.len++;
	return strings_join(&borrowed, separator);
}

void value_list_kinds(unsigned int kinds, const char *names[NR_PROFILE_KINDS + 1])
{
	for (enum profile_kind kind = 0; kind < NR_PROFILE_KINDS; kind++)
		if (kinds & PROFILE_KIND_BIT(kind))
			*names++ = profile_kinds[kind].name;
	*names = NULL;
}

void value_clear(const struct setting *setting, void *config)
{
	void *at = value_member(setting, config);

	switch (setting->type) {
	case SETTING_SWITCH:
		*(bool *)at = false;
		break;
	case SETTING_NUMBER:
	case SETTING_SIZE:
	case SETTING_DURATION:
	case SETTING_SHARE:
		*(uint64_t *)at = 0;
		break;
	case SETTING_CHOICE:
	case SETTING_KINDS:
		*(unsigned int *)at = 0;
		break;
	case SETTING_TEXT:
	case SETTING_URL:
		free(TAKE(*(char **)at));
		break;
	case SETTING_PIDS:
		vec_fini((struct config_pids *)at);
		break;
	case SETTING_PATHS:
	case SETTING_ITEMS:
		strings_fini(at);
		break;
	case SETTING_LABELS:
	case SETTING_HEADERS:
		labels_fini(at);
		break;
	}
}

static char *format_single(const struct setting *setting, const void *at)
{
	const char *names[NR_PROFILE_KINDS + 1];
	char text[QUANTITY_TEXT_SIZE];

	switch (setting->type) {
	case SETTING_SWITCH:
		return xstrdup(*(const bool *)at ? "true" : "false");
	case SETTING_CHOICE:
		return xstrdup(setting->choices[*(const unsigned int *)at]);
	case SETTING_KINDS:
		value_list_kinds(*(const unsigned int *)at, names);
		return value_join(names, ",");
	case SETTING_TEXT:
		return *(char *const *)at ? xstrdup(*(char *const *)at) : NULL;
	case SETTING_URL:
		return *(char *const *)at ? url_redact(*(char *const *)at) : NULL;
	default:
		if (setting->may_be_auto && *(const uint64_t *)at == CONFIG_AUTO)
			return xstrdup("auto");
		if (*(const uint64_t *)at < setting->min)
			return NULL;
		return xstrdup(
			quantity_format(value_quantity(setting), *(const uint64_t *)at, text));
	}
}

char *value_format(const struct setting *setting, const struct config *config, size_t index)
{
	const void *at = value_member(setting, config);
	const struct config_pids *pids = at;
	const struct strings *paths = at;
	const struct labels *labels = at;

	switch (setting->type) {
	case SETTING_PIDS:
		return index < pids->len ? xasprintf("%d", pids->items[index]) : NULL;
	case SETTING_PATHS:
	case SETTING_ITEMS:
		return index < paths->len ? xstrdup(paths->items[index]) : NULL;
	case SETTING_LABELS:
		if (index >= labels->len)
			return NULL;
		return xasprintf("%s=%s", labels->items[index].key, labels->items[index].value);
	case SETTING_HEADERS:
		return index < labels->len ? xasprintf("%s: ***", labels->items[index].key) : NULL;
	default:
		return index ? NULL : format_single(setting, at);
	}
}

void value_swap(const struct setting *setting, struct config *a, struct config *b)
{
	AUTO(free) void *of_a = xmemdup(value_member(setting, a), setting->size);

	memcpy(value_member(setting, a), value_member(setting, b), setting->size);
	memcpy(value_member(setting, b), of_a, setting->size);
}

bool value_equal(const struct setting *setting, const struct config *a, const struct config *b)
{
	for (size_t index = 0;; index++) {
		AUTO(free) char *of_a = value_format(setting, a, index);
		AUTO(free) char *of_b = value_format(setting, b, index);

		if (!of_a || !of_b)
			return !of_a && !of_b;
		if (strcmp(of_a, of_b) != 0)
			return false;
	}
}

char *value_describe(const struct setting *setting)
{
	const char *names[NR_PROFILE_KINDS + 1];
	char min[QUANTITY_TEXT_SIZE], max[QUANTITY_TEXT_SIZE];

	if (setting->type == SETTING_KINDS) {
		value_list_kinds(UINT_MAX, names);
		return value_join(names, ", ");
	}
	if (setting->choices)
		return value_join(setting->choices, ", ");
	if (!setting->max)
		return NULL;
	return xasprintf("%s to %s%s", quantity_format(value_quantity(setting), setting->min, min),
			 quantity_format(value_quantity(setting), setting->max, max),
			 setting->may_be_auto ? ", or auto" : "");
}
