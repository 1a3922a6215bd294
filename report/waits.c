#include "report/waits.h"

#include "base/alloc.h"
#include "profile/copier.h"
#include "profile/own_frame.h"
#include "profile/wait_class.h"
#include "report/units.h"

#define UNSEEN_WAKER "[not seen]"

/* Samples are added up by this. Its strings are the profile's, so equal ones have one address. */
struct wait_key {
	const char *function, *waker, *waker_process, *waker_service;
	uint32_t class, is_idle;
};

struct wait_row {
	struct wait_key key;
	int64_t total, count;
	int64_t heaviest; /* sample, whose waker's stack is shown */
	const char *waker_stack;
};

struct wait_rows {
	struct wait_row *items;
	size_t len, cap;
};

static void cleanup_wait_rows(struct wait_rows *rows)
{
	vec_fini(rows);
}

static char *describe_idle(const int64_t idle_ns[NR_WAIT_CLASSES], int64_t whole_ns)
{
	AUTO(strings) struct strings parts = {};
	double sum = 0;

	for (size_t i = 0; i < NR_WAIT_CLASSES; i++) {
		sum += (double)idle_ns[i];
		if (idle_ns[i])
			vec_push(&parts,
				 xasprintf("%s %s", wait_class_names[i],
					   units_value((double)idle_ns[i], "nanoseconds").text));
	}

	AUTO(free) char *all = strings_join(&parts, ", ");

	return sum ? xasprintf("Idle waiting is left out: %s, or %.1f%% of all waiting (%s).",
			       units_value(sum, "nanoseconds").text,
			       100 * sum / (double)MAX(whole_ns, 1), all) :
		     NULL;
}

static void drop_idle(struct dataset *dataset, struct profile **profile)
{
	AUTO(profile) struct profile *from = *profile;
	AUTO(wait_classifier) struct wait_classifier classifier = {};
	AUTO(copier) struct copier c = {};
	int64_t idle_ns[NR_WAIT_CLASSES] = {};

	*profile = profile_new(PROFILE_OTHER);
	copier_init(&c, from, *profile, NULL, profile_nr_samples(from));
	copier_copy_preamble(&c);
	for (size_t i = 0; i < profile_nr_samples(from); i++) {
		struct profile_sample sample = profile_sample(from, i);
		enum wait_class on = wait_class_of(&classifier, from, &sample);

		if (wait_is_idle(on, &sample))
			idle_ns[on] = profile_value_add(idle_ns[on], sample.values[1]);
		else
			copier_copy_sample(&c, &sample, sample.values);
	}
	free(dataset->idle_note);
	dataset->idle_note = describe_idle(idle_ns, profile_total(from, 1));
}

void waits_drop_idle(struct dataset *dataset)
{
	vec_for_each(profile, &dataset->profiles)
		if ((*profile)->kind == PROFILE_OFFCPU)
			drop_idle(dataset, profile);
}

static int longest_first(const void *a, const void *b)
{
	const struct wait_row *x = a, *y = b;

	return COMPARE(y->total, x->total) ?: strcmp(x->key.function, y->key.function);
}

static void add_up(struct measure measure, bool by_waker, struct wait_rows *rows)
{
	const struct profile *profile = measure.profile;
	AUTO(wait_classifier) struct wait_classifier classifier = {};
	AUTO(own_frames) struct own_frames own = {};
	AUTO(interner) struct interner keys = {};

	own_frames_init(&own, profile);
	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		struct wait_key key = { own_frames_name(&own, &sample),
					.class = wait_class_of(&classifier, profile, &sample) };

		key.is_idle = wait_is_idle(key.class, &sample);
		if (by_waker) {
			key.waker = profile_sample_label(profile, &sample, PROFILE_LABEL_WAKER);
			key.waker_process =
				profile_sample_label(profile, &sample, PROFILE_LABEL_WAKER_COMM);
			key.waker_service =
				profile_sample_label(profile, &sample, PROFILE_LABEL_WAKER_SERVICE);
		}

		uint32_t id = interner_add(&keys, &key, sizeof(key));

		if (id >= rows->len)
			vec_push(rows, (struct wait_row){ key });

		struct wait_row *row = &rows->items[id];

		row->total = profile_value_add(row->total, sample.values[measure.index]);
		row->count = profile_value_add(row->count, sample.values[0]);
		if (sample.values[measure.index] > row->heaviest) {
			row->heaviest = sample.values[measure.index];
			row->waker_stack =
				profile_sample_label(profile, &sample, PROFILE_LABEL_WAKER_STACK);
		}
	}
	vec_sort(rows, longest_first);
}

static json_t *add_row(struct sheet *sheet, struct table *table, const struct wait_row *it)
{
	json_t *row = sheet_add_row(sheet, table);

	if (!row)
		return NULL;
	json_object_set_new(row, "name", json_string(it->key.function));
	json_object_set_new(row, PROFILE_LABEL_WAIT_ON,
			    json_string(wait_class_names[it->key.class]));
	json_object_set_new(row, "idle", json_boolean(it->key.is_idle));
	json_object_set_new(row, "total", json_integer(it->total));
	json_object_set_new(row, "count", json_integer(it->count));
	return row;
}

/* clang-format off */
#define WAIT_COLUMNS                                                                          \
	{ "waited", "total", COLUMN_VALUE }, { "", "total", COLUMN_SHARE },                   \
	{ "waits", "count", COLUMN_COUNT }, { "on", PROFILE_LABEL_WAIT_ON, COLUMN_WORD }
/* clang-format on */

void view_waits(struct sheet *sheet, struct measure measure)
{
	static const struct column columns[] = { WAIT_COLUMNS,
						 { "function", "name", COLUMN_TEXT },
						 {} };
	struct table *table = sheet_add_table(sheet, "waits", NULL, columns);
	AUTO(wait_rows) struct wait_rows rows = {};

	add_up(measure, false, &rows);
	vec_for_each(it, &rows)
		add_row(sheet, table, it);
}

static char *describe_waker(const struct wait_key *key)
{
	const char *process = key->waker_process, *service = key->waker_service ?: process;
	AUTO(free)
	char *who = !process			  ? NULL :
		    strcmp(service, process) == 0 ? xstrdup(process) :
						    xasprintf("%s (%s)", service, process);

	if (!who)
		return xstrdup(key->waker ?: UNSEEN_WAKER);
	return key->waker ? xasprintf("%s in %s", key->waker, who) :
			    xasprintf("%s had the CPU", who);
}

static void set_waker(json_t *row, const struct wait_row *it, bool is_for_people)
{
	AUTO(free) char *shown = is_for_people ? describe_waker(&it->key) : NULL;
	const char *const pairs[][2] = { { PROFILE_LABEL_WAKER, it->key.waker },
					 { PROFILE_LABEL_WAKER_COMM, it->key.waker_process },
					 { PROFILE_LABEL_WAKER_SERVICE, it->key.waker_service },
					 { PROFILE_LABEL_WAKER_STACK, it->waker_stack },
					 { "shown", shown } };

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		if (pairs[i][1])
			json_object_set_new(row, pairs[i][0], json_string(pairs[i][1]));
}

int view_wakers(struct sheet *sheet, struct measure measure, bool with_idle, struct error *err)
{
	static const struct column columns[] = { WAIT_COLUMNS,
						 { "function", "name", COLUMN_WORD },
						 { "ended by", "shown", COLUMN_TEXT },
						 {} };
	AUTO(wait_rows) struct wait_rows rows = {};
	bool has_unseen = false;

	if (measure.profile->kind != PROFILE_OFFCPU)
		return error_msg(err, -EINVAL,
				 "--wakers is of time off the CPU; record with --profile offcpu");

	struct table *table = sheet_add_table(sheet, "wakers", NULL, columns);

	add_up(measure, true, &rows);
	vec_for_each(it, &rows) {
		json_t *row = with_idle || !it->key.is_idle ? add_row(sheet, table, it) : NULL;

		if (row)
			set_waker(row, it, sheet->is_for_people);
		has_unseen |= row && !it->key.waker && !it->key.waker_process;
	}
	if (has_unseen)
		sheet_say(sheet, UNSEEN_WAKER
			  " is mostly waits that had not ended when their window did.");
	return 0;
}
