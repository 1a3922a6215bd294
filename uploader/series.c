#include "uploader/series.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "profile/transform.h"

/* These stay in the store: as labels of a series, they would make one for each process. */
static const char *const local_labels[] = { PROFILE_LABEL_PID,		 PROFILE_LABEL_COMM,
					    PROFILE_LABEL_THREAD,	 PROFILE_LABEL_SERVICE,
					    PROFILE_LABEL_IN_USE,	 PROFILE_LABEL_WAKER,
					    PROFILE_LABEL_WAKER_STACK,	 PROFILE_LABEL_WAKER_COMM,
					    PROFILE_LABEL_WAKER_SERVICE, NULL };

/* Blanks at the ends go because some servers trim them, which could make two series one. */
static char *clean_value(const char *text, const struct series_rules *rules)
{
	text += strspn(text, " ");

	char *value = utf8_repair(text, strlen(text));
	size_t len = MIN(strlen(value), LABELS_MAX_VALUE_BYTES);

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

/* @listed is the sample's PROFILE_LABEL_LOCAL, or "". */
static bool is_local(const char *key, const char *listed)
{
	for (const char *const *local = local_labels; *local; local++)
		if (strcmp(*local, key) == 0)
			return true;
	return profile_label_is_local(key, listed);
}

static char *clean_key(const char *raw_key, bool in_pod, const struct series_rules *rules)
{
	char *key = labels_clean_key(raw_key);

	if (!rules->rename)
		return key;

	AUTO(free) char *dotted = key;
	size_t prefix = isdigit((unsigned char)*raw_key) ? 1 : 0;

	for (size_t i = 0; dotted[prefix + i]; i++)
		if (raw_key[i] == '.')
			dotted[prefix + i] = '.';
	return xstrdup(rules->rename(dotted, in_pod));
}

static bool names_service(const char *key)
{
	return strcmp(key, PROFILE_LABEL_SERVICE) == 0 || strcmp(key, SERIES_OTEL_SERVICE) == 0;
}

/* The first value for a key stands. The names that servers keep for themselves are left out. */
static void add_label(struct labels *labels, const char *raw_key, const char *raw_value,
		      bool in_pod, const struct series_rules *rules)
{
	AUTO(free) char *key = clean_key(raw_key, in_pod, rules);
	AUTO(free) char *value = clean_value(raw_value, rules);

	if (*key && *value && !text_starts_with(key, "__") && labels->len < rules->max_labels &&
	    !names_service(key) && !labels_get(labels, key))
		labels_set(labels, key, value);
}

struct division {
	const struct profile *profile;
	const struct series_rules *rules;
	struct labels common;
	const char *given_service;
	struct interner identities; /* of the series, by number */
	struct series_list *list;
	struct map seen_keys;
	VEC(const char *) drop_keys; /* all that do not stay on the samples */
};

static void cleanup_division(struct division *d)
{
	labels_fini(&d->common);
	interner_fini(&d->identities);
	map_fini(&d->seen_keys);
	vec_fini(&d->drop_keys);
}

static const char *service_of(const struct division *d, const struct profile_sample *sample)
{
	static const char *const keys[] = { SERIES_OTEL_SERVICE, PROFILE_LABEL_SERVICE,
					    PROFILE_LABEL_COMM };
	const char *service = d->given_service;

	for (size_t i = 0; !service && i < ARRAY_SIZE(keys); i++)
		service = profile_sample_label(d->profile, sample, keys[i]);
	return service ?: "";
}

static void find_labels(struct division *d, const struct profile_sample *sample, struct labels *out)
{
	const struct profile *profile = d->profile;
	const char *listed = profile_sample_label(profile, sample, PROFILE_LABEL_LOCAL) ?: "";
	AUTO(labels) struct labels own = {};
	AUTO(free) char *service = clean_value(service_of(d, sample), d->rules);

	for (size_t i = 0; i < sample->nr_labels; i++) {
		const char *key = profile_string(profile, sample->labels[i].key);

		if (!profile_label_is_link(key) && !is_local(key, listed))
			labels_set(&own, key, profile_string(profile, sample->labels[i].str));
	}
	/* So that the same ones are left out of every window, if there are too many. */
	labels_sort(&own);
	labels_set_all(out, &d->common);
	vec_for_each(label, &own)
		add_label(out, label->key, label->value, labels_get(&own, "pod"), d->rules);
	labels_set(out, PROFILE_LABEL_SERVICE, *service ? service : "unknown_service");
}

static struct bytes identity_of(const struct labels *labels)
{
	struct bytes identity = {};

	vec_for_each(label, labels) {
		vec_append(&identity, label->key, strlen(label->key) + 1);
		vec_append(&identity, label->value, strlen(label->value) + 1);
	}
	return identity;
}

static bool stays_on_sample(const char *key, const struct series_rules *rules)
{
	return (rules->keeps_spans && strcmp(key, PROFILE_LABEL_SPAN) == 0) ||
	       (rules->keeps_traces && strcmp(key, PROFILE_LABEL_TRACE) == 0);
}

static void note_keys(struct division *d, const struct profile_sample *sample)
{
	for (size_t i = 0; i < sample->nr_labels; i++) {
		uint32_t id = sample->labels[i].key;
		const char *key = profile_string(d->profile, id);

		if (!map_get_num(&d->seen_keys, id) && !stays_on_sample(key, d->rules))
			vec_push(&d->drop_keys, key);
		map_put_num(&d->seen_keys, id, 1);
	}
}

static uint32_t find_series(struct division *d, const struct profile_sample *sample)
{
	AUTO(labels) struct labels labels = {};

	note_keys(d, sample);
	find_labels(d, sample, &labels);

	AUTO(bytes) struct bytes identity = identity_of(&labels);
	uint32_t number;

	if (interner_find(&d->identities, identity.items, identity.len, &number))
		return number;
	if (d->list->len >= SERIES_MAX_COUNT) {
		labels_fini(&labels);
		labels_set_all(&labels, &d->common);
		labels_set(&labels, PROFILE_LABEL_SERVICE, SERIES_OVERFLOW_SERVICE);
		vec_fini(&identity);
		identity = identity_of(&labels);
	}
	number = interner_add(&d->identities, identity.items, identity.len);
	if (number == d->list->len) {
		vec_push(d->list, (struct series){ .labels = labels });
		labels = (struct labels){};
	}
	return number;
}

/* Takes over @parts, which are in the order of the series, and leaves out the empty ones. */
static void attach_profiles(struct series_list *list, struct profile_parts *parts)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->len; i++) {
		if (profile_nr_samples(parts->items[i].profile))
			list->items[kept++] = (struct series){ list->items[i].labels,
							       TAKE(parts->items[i].profile) };
		else
			labels_fini(&list->items[i].labels);
	}
	list->len = kept;
}

void series_divide(const struct profile *profile, const struct labels *labels,
		   const struct series_rules *rules, struct series_list *out)
{
	AUTO(division) struct division d = { .profile = profile, .rules = rules, .list = out };
	AUTO(free) uint32_t *numbers = xcalloc(profile_nr_samples(profile) + 1, sizeof(*numbers));
	AUTO(map) struct map number_of_set = {}; /* sets of labels are interned */
	AUTO(profile_parts) struct profile_parts parts = {};

	if (labels)
		d.given_service = labels_get(labels, SERIES_OTEL_SERVICE) ?:
					  labels_get(labels, PROFILE_LABEL_SERVICE);
	for (size_t i = 0; labels && i < labels->len; i++)
		add_label(&d.common, labels->items[i].key, labels->items[i].value,
			  labels_get(labels, "pod"), rules);
	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		uint64_t known = map_get_num(&number_of_set, (uintptr_t)sample.labels);

		numbers[i] = known ? (uint32_t)known - 1 : find_series(&d, &sample);
		map_put_num(&number_of_set, (uintptr_t)sample.labels, numbers[i] + 1);
	}

	/* Matching by a list is slow, and only links need one. */
	bool has_links = d.drop_keys.len < d.seen_keys.len;

	vec_push(&d.drop_keys, NULL);
	profile_split_by_number(profile, numbers, out->len,
				has_links ? d.drop_keys.items : (const char *[]){ "*", NULL },
				&parts);
	attach_profiles(out, &parts);
}

void series_list_fini(struct series_list *list)
{
	vec_for_each(series, list) {
		labels_fini(&series->labels);
		profile_free(series->profile);
	}
	vec_fini(list);
}
