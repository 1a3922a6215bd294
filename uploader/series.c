#include "uploader/series.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "profile/transform.h"

/* Each value of a string label on a sample would make a series of its own. */
static const char *const local_labels[] = { PROFILE_LABEL_PID,	  PROFILE_LABEL_COMM,
					    PROFILE_LABEL_THREAD, PROFILE_LABEL_SERVICE,
					    PROFILE_LABEL_IN_USE, NULL };

/* Blanks at the ends go because some servers trim them, which could make two series one. */
static char *clean_value(const char *text, const struct series_rules *rules)
{
	text += strspn(text, " ");

	char *value = utf8_repair(text, strlen(text));
	size_t len = MIN(strlen(value), SERIES_MAX_VALUE_BYTES);

	while (len && ((uint8_t)value[len] & 0xc0) == 0x80)
		len--;
	while (len && value[len - 1] == ' ')
		len--;
	value[len] = '\0';
	for (char *at = value; *at; at++)
		if (iscntrl((unsigned char)*at) || strchr(rules->forbidden ?: "", *at))
			*at = '_';
	return value;
}

static char *clean_key(const char *text)
{
	char *key = xasprintf("%s%.*s", isdigit((unsigned char)*text) ? "_" : "",
			      SERIES_MAX_KEY_BYTES - !!isdigit((unsigned char)*text), text);

	for (char *at = key; *at; at++)
		if (!isalnum((unsigned char)*at))
			*at = '_';
	return key;
}

/* Leaves out service_name, and the names that servers keep for themselves. */
static void clean_labels(const struct labels *labels, const struct series_rules *rules,
			 struct labels *out)
{
	for (size_t i = 0; labels && i < labels->len && out->len < rules->max_labels; i++) {
		AUTO(free) char *key = clean_key(labels->items[i].key);
		AUTO(free) char *value = clean_value(labels->items[i].value, rules);

		if (*key && *value && !text_starts_with(key, "__") &&
		    strcmp(key, PROFILE_LABEL_SERVICE) != 0)
			labels_set(out, key, value);
	}
}

static const char *service_label(const struct profile *profile)
{
	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if (profile_sample_label(profile, &sample, PROFILE_LABEL_SERVICE))
			return PROFILE_LABEL_SERVICE;
	}
	return PROFILE_LABEL_COMM;
}

void series_divide(const struct profile *profile, const struct labels *labels,
		   const struct series_rules *rules, struct series_list *out)
{
	const char *given = labels ? labels_get(labels, PROFILE_LABEL_SERVICE) : NULL;
	AUTO(profile_parts) struct profile_parts parts = { 0 };
	AUTO(interner) struct interner names = { 0 };
	AUTO(labels) struct labels common = { 0 };
	struct error err;

	clean_labels(labels, rules, &common);
	if (given)
		vec_push(&parts, (struct profile_part){
					 given, profile_drop_labels(profile, local_labels) });
	else
		profile_split(profile, service_label(profile), local_labels, &parts);
	vec_for_each(part, &parts) {
		AUTO(free) char *cleaned = clean_value(part->value, rules);
		const char *name = *cleaned ? cleaned : "unknown_service";
		uint32_t index = interner_add_str(&names, name);

		if (index < out->len) {
			if (profile_merge(out->items[index].profile, part->profile, &err) < 0)
				abort(); /* the parts of one profile have the same types */
			continue;
		}

		struct series series = { .profile = TAKE(part->profile) };

		labels_set_all(&series.labels, &common);
		labels_set(&series.labels, PROFILE_LABEL_SERVICE, name);
		vec_push(out, series);
	}
}

void series_list_fini(struct series_list *list)
{
	vec_for_each(series, list) {
		labels_fini(&series->labels);
		profile_free(series->profile);
	}
	vec_fini(list);
}
