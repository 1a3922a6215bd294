#include "store/digest.h"

#include "base/alloc.h"
#include "base/reader.h"
#include "profile/own_frame.h"
#include "profile/wait_class.h"

/* A function with less than this part of its service's total is left out. */
#define LEAST_PART 500
/* A wait is sampled by its length, against a threshold that is not recorded. */
#define WAIT_GRAIN_NS 1000000

const struct digest_measure_info digest_measures[NR_DIGEST_MEASURES] = {
	[DIGEST_CPU] = { PROFILE_CPU, "cpu", "nanoseconds" },
	[DIGEST_ALLOCATED] = { PROFILE_MEMORY, "alloc_space", "bytes" },
	[DIGEST_IN_USE] = { PROFILE_MEMORY, "inuse_space", "bytes" },
	[DIGEST_WAITS] = { PROFILE_OFFCPU, "offcpu", "nanoseconds" },
	[DIGEST_FAULTS] = { PROFILE_FAULTS, "faults", "count" },
};

struct service_sum {
	uint64_t total;
	bool is_partial;     /* some of its processes' blocks in use are unknown */
	struct map names;    /* values, by the string id of a function's name */
	struct map versions; /* likewise, by id in maker.words */
};

/* What a set of labels comes to. */
struct verdict {
	bool is_known, counts;
	uint32_t service, version;
};

struct maker {
	const struct stored_window *window;
	const struct profile *profile;
	enum digest_measure measure;
	digest_filter *filter;
	const void *ctx;
	struct interner services, words;
	VEC(struct service_sum) sums;
};

static void cleanup_maker(struct maker *m)
{
	vec_for_each(sum, &m->sums) {
		map_fini(&sum->names);
		map_fini(&sum->versions);
	}
	vec_fini(&m->sums);
	interner_fini(&m->services);
	interner_fini(&m->words);
}

enum digest_measure digest_find_measure(const char *name)
{
	enum digest_measure measure = 0;

	while (measure < NR_DIGEST_MEASURES && strcmp(digest_measures[measure].type, name) != 0 &&
	       strcmp(profile_kinds[digest_measures[measure].kind].name, name) != 0)
		measure++;
	return measure;
}

static const char *label_of(const struct maker *m, const struct profile_sample *sample,
			    const char *key)
{
	return labels_get(&m->window->labels, key) ?: profile_sample_label(m->profile, sample, key);
}

static void add_to(struct map *map, uint64_t key, uint64_t value)
{
	uint64_t sum = map_get_num(map, key) + value;

	if (sum)
		map_put_num(map, key, sum);
}

static struct verdict judge(struct maker *m, const struct profile_sample *sample)
{
	if (m->filter && !m->filter(m->ctx, &m->window->labels, m->profile, sample))
		return (struct verdict){ true };

	const char *service = label_of(m, sample, PROFILE_LABEL_SERVICE) ?:
				      label_of(m, sample, PROFILE_LABEL_COMM);
	struct verdict verdict = {
		true, true, interner_add_str(&m->services, service ?: ""),
		interner_add_str(&m->words, label_of(m, sample, PROFILE_LABEL_VERSION) ?: "")
	};

	if (verdict.service == m->sums.len)
		vec_push(&m->sums, (struct service_sum){});
	/* An empty heap has a version too. */
	add_to(&m->sums.items[verdict.service].versions, verdict.version, 1);
	m->sums.items[verdict.service].is_partial |=
		m->measure == DIGEST_IN_USE && label_of(m, sample, PROFILE_LABEL_IN_USE);
	return verdict;
}

static void add_samples(struct maker *m, size_t type, struct own_frames *own)
{
	const struct profile *profile = m->profile;
	AUTO(wait_classifier) struct wait_classifier classifier = {};
	AUTO(free)
	struct verdict *verdicts =
		xcalloc(interner_count(&profile->label_sets) + 1, sizeof(*verdicts));

	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		struct verdict *verdict = &verdicts[sample.label_set];

		if (!verdict->is_known)
			*verdict = judge(m, &sample);
		if (!verdict->counts || !m->sums.items || sample.values[type] <= 0 ||
		    (m->measure == DIGEST_WAITS &&
		     wait_is_idle(wait_class_of(&classifier, profile, &sample), &sample)))
			continue;

		struct service_sum *sum = &m->sums.items[verdict->service];
		uint64_t value = (uint64_t)sample.values[type];
		uint32_t function = own_frames_find(own, &sample);

		sum->total += value;
		add_to(&sum->versions, verdict->version, value);
		if (function)
			add_to(&sum->names, profile_function(profile, function)->name, value);
	}
}

static void put_number(struct bytes *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		vec_push(out, (uint8_t)(value | 0x80));
	vec_push(out, (uint8_t)value);
}

static void put_text(struct bytes *out, const char *text)
{
	vec_append(out, text, strlen(text) + 1);
}

static uint64_t grain_of(const struct maker *m)
{
	int64_t samples = m->measure == DIGEST_CPU ? profile_total(m->profile, 0) : 0;

	if (samples > 0)
		return (uint64_t)(profile_total(m->profile, 1) / samples);
	return m->measure == DIGEST_WAITS ? WAIT_GRAIN_NS : (uint64_t)MAX(m->profile->period, 1);
}

static void put_rows(const struct maker *m, struct bytes *out)
{
	uint64_t grain = grain_of(m);

	for (uint32_t id = 0; id < m->sums.len; id++) {
		const struct service_sum *sum = &m->sums.items[id];
		struct map_slot version = {};

		if (sum->is_partial)
			continue;
		map_for_each(slot, &sum->versions)
			if (slot->num > version.num)
				version = *slot;
		put_number(out, m->measure);
		put_text(out, interner_get(&m->services, id));
		put_text(out, version.num ? interner_get(&m->words, (uint32_t)version.key) : "");
		put_number(out, sum->total);
		put_number(out, grain);
		map_for_each(slot, &sum->names) {
			if (slot->num < sum->total / LEAST_PART)
				continue;
			put_number(out, slot->num);
			put_text(out, profile_string(m->profile, (uint32_t)slot->key));
		}
		put_number(out, 0);
	}
}

void digest_make(const struct stored_window *window, digest_filter *filter, const void *ctx,
		 struct bytes *out)
{
	size_t mask_at = out->len;

	vec_push(out, 0);
	vec_for_each(profile, &window->profiles) {
		AUTO(own_frames) struct own_frames own = {};

		own_frames_init(&own, *profile);
		for (enum digest_measure measure = 0; measure < NR_DIGEST_MEASURES; measure++) {
			AUTO(maker) struct maker m = { window, *profile, measure, filter, ctx };
			int type = profile_find_type(*profile, digest_measures[measure].type);

			if (digest_measures[measure].kind != (*profile)->kind || type < 0)
				continue;
			out->items[mask_at] |= 1 << measure;
			add_samples(&m, (size_t)type, &own);
			put_rows(&m, out);
		}
	}
}

bool digest_read(const void *data, size_t len, const struct digest_visitor *visitor)
{
	struct reader r = reader_of(data, len);
	VEC(struct digest_function) functions = {};

	visitor->begin(visitor->ctx, reader_u8(&r));
	while (reader_left(&r) && !r.failed) {
		uint64_t measure = reader_uleb(&r);
		struct digest_row row = { (enum digest_measure)measure };

		row.service = reader_str(&r);
		row.version = reader_str(&r);
		row.total = reader_uleb(&r);
		row.grain = reader_uleb(&r);
		functions.len = 0;
		for (uint64_t value; !r.failed && (value = reader_uleb(&r));)
			vec_push(&functions, (struct digest_function){ reader_str(&r), value });
		row.functions = functions.items;
		row.nr_functions = functions.len;
		if (!r.failed && measure < NR_DIGEST_MEASURES)
			visitor->row(visitor->ctx, &row);
	}
	vec_fini(&functions);
	return !r.failed;
}
