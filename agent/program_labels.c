#include "agent/program_labels.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "discovery/subject.h"
#include "profile/profile.h"

#define MAX_VALUES_OF_A_KEY 20
#define MAX_SETS_OF_A_SERIES 100
#define MAX_SETS 500
/* Ours included. That leaves a server room for those of --label. */
#define MAX_SERIES_LABELS 20
#define BUDGET_PERIOD_NS (3600 * NS_PER_SEC)

#define SPAN_DIGITS 16
#define TRACE_DIGITS 32
#define OLD_SPAN_KEY "profile_id"

static bool is_listed(const char *const *list, const char *key)
{
	for (; *list; list++)
		if (strcmp(*list, key) == 0)
			return true;
	return false;
}

static bool is_reserved(const char *key, const struct labels *ours)
{
	static const char *const keys[] = { PROFILE_LABEL_PID,
					    PROFILE_LABEL_COMM,
					    PROFILE_LABEL_THREAD,
					    PROFILE_LABEL_IN_USE,
					    PROFILE_LABEL_WAIT,
					    PROFILE_LABEL_WAIT_ON,
					    PROFILE_LABEL_WAKER,
					    PROFILE_LABEL_WAKER_STACK,
					    PROFILE_LABEL_WAKER_COMM,
					    PROFILE_LABEL_WAKER_SERVICE,
					    PROFILE_LABEL_LOCAL,
					    PROFILE_LABEL_SPAN,
					    PROFILE_LABEL_TRACE,
					    OLD_SPAN_KEY,
					    "runtime",
					    "pyroscope_spy",
					    "service_repository",
					    "service_git_ref",
					    "service_root_path",
					    NULL };

	return is_listed(keys, key) || is_listed(subject_label_keys, key) ||
	       text_starts_with(key, "__") || labels_get(ours, key);
}

static bool is_id(const char *text, size_t digits)
{
	return strlen(text) == digits && strspn(text, "0123456789abcdefABCDEF") == digits;
}

static void add_label(const struct program_label *label, const struct labels *ours,
		      struct labels *out)
{
	AUTO(free) char *raw_key = xstrndup(label->key, sizeof(label->key));
	AUTO(free) char *value = xstrndup(label->value, sizeof(label->value));
	AUTO(free) char *key = labels_clean_key(raw_key);
	AUTO(free) char *prefixed = xasprintf("label_%s", key);
	bool is_old_span = strcmp(key, OLD_SPAN_KEY) == 0 && is_id(value, SPAN_DIGITS);

	if (!*key || !*value || (is_old_span && labels_get(out, PROFILE_LABEL_SPAN)))
		return;
	if (is_old_span)
		labels_set(out, PROFILE_LABEL_SPAN, value);
	else if ((strcmp(key, PROFILE_LABEL_SPAN) == 0 && is_id(value, SPAN_DIGITS)) ||
		 (strcmp(key, PROFILE_LABEL_TRACE) == 0 && is_id(value, TRACE_DIGITS)) ||
		 !is_reserved(key, ours))
		labels_set(out, key, value);
	else if (!labels_get(ours, prefixed))
		labels_set(out, prefixed, value);
}

static void add_id(const char *key, const uint8_t *id, size_t size, struct labels *out)
{
	char text[TRACE_DIGITS + 1];

	for (size_t i = 0; i < size; i++)
		snprintf(text + 2 * i, 3, "%02x", id[i]);
	if (text[strspn(text, "0")])
		labels_set(out, key, text);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	return hash_bytes(text, strlen(text) + 1, hash);
}

/* @set is some labels of @series and one more, whose key with those labels makes @choice. */
static bool grant(struct series_budget *budget, uint64_t series, uint64_t choice, uint64_t set)
{
	uint64_t nr_sets = map_get_num(&budget->counts, series);
	uint64_t nr_values = map_get_num(&budget->counts, choice);

	if (map_get_num(&budget->granted, set))
		return true;
	if (nr_values >= MAX_VALUES_OF_A_KEY || nr_sets >= MAX_SETS_OF_A_SERIES ||
	    budget->granted.len >= MAX_SETS)
		return false;
	map_put_num(&budget->counts, series, nr_sets + 1);
	map_put_num(&budget->counts, choice, nr_values + 1);
	map_put_num(&budget->granted, set, 1);
	return true;
}

/* Each key is judged alone, so one with endless values does not cost the others their series. */
static void mark_local(const struct labels *ours, struct series_budget *budget,
		       struct labels *labels)
{
	AUTO(bytes) struct bytes local = {};
	uint64_t series = 0;
	size_t count = ours->len;

	vec_for_each(label, ours)
		series = hash_text(hash_text(series, label->key), label->value);

	uint64_t set = series;

	labels_sort(labels);
	vec_for_each(label, labels) {
		uint64_t choice = hash_text(set, label->key),
			 grown = hash_text(choice, label->value);

		if (profile_label_is_link(label->key))
			continue;
		if (count < MAX_SERIES_LABELS && grant(budget, series, choice, grown)) {
			set = grown;
			count++;
			continue;
		}
		vec_append(&local, label->key, strlen(label->key));
		vec_push(&local, ' ');
		budget->refused++;
	}
	if (local.len) {
		local.items[local.len - 1] = '\0';
		labels_set(labels, PROFILE_LABEL_LOCAL, (const char *)local.items);
	}
}

void program_labels_make(const struct label_record *record, const struct labels *ours,
			 struct series_budget *budget, struct labels *out)
{
	for (size_t i = 0; i < record->nr_labels; i++)
		add_label(&record->labels[i], ours, out);
	add_id(PROFILE_LABEL_TRACE, record->trace_id, sizeof(record->trace_id), out);
	add_id(PROFILE_LABEL_SPAN, record->span_id, sizeof(record->span_id), out);
	mark_local(ours, budget, out);
}

void series_budget_renew(struct series_budget *budget, uint64_t now_ns)
{
	if (now_ns - budget->since_ns < BUDGET_PERIOD_NS)
		return;
	series_budget_fini(budget);
	*budget = (struct series_budget){ .since_ns = now_ns, .refused = budget->refused };
}

void series_budget_fini(struct series_budget *budget)
{
	map_fini(&budget->granted);
	map_fini(&budget->counts);
}
