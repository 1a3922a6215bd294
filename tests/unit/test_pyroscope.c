#include "profile/gzip.h"
#include "profile/pprof.h"
#include "tests/unit/check.h"
#include "tests/unit/sample_profile.h"
#include "uploader/push.pb-c.h"
#include "uploader/pyroscope.h"

/* Decodes and frees @body. The profile must be within the server's limits. */
static struct profile *unpack(struct bytes *body, struct labels *labels)
{
	Push__PushRequest *request = push__push_request__unpack(NULL, body->len, body->items);
	AUTO(bytes) struct bytes plain = { 0 };
	struct profile *profile = NULL;
	struct error err;

	CHECK(request && request->n_series == 1 && request->series[0]->n_samples == 1);

	const Push__RawProfileSeries *series = request->series[0];
	ProtobufCBinaryData raw = series->samples[0]->raw_profile;

	for (size_t i = 0; i < series->n_labels; i++)
		labels_set(labels, series->labels[i]->name, series->labels[i]->value);
	CHECK_EQ(gzip_decompress(raw.data, raw.len, PYROSCOPE_MAX_PROFILE_BYTES, &plain, &err), 0);
	CHECK_EQ(pprof_decode(plain.items, plain.len, &profile, &err), 0);
	CHECK(profile_nr_samples(profile) <= PYROSCOPE_MAX_SAMPLES);
	push__push_request__free_unpacked(request, NULL);
	vec_fini(body);
	return profile;
}

TEST(pyroscope_gets_a_series_for_each_service_without_process_labels)
{
	AUTO(profile) struct profile *profile = sample_profile_new(PROFILE_MEMORY, 1);
	AUTO(labels) struct labels given = { 0 }, sent = { 0 };
	struct pyroscope_bodies bodies = { 0 };

	labels_set(&given, "env", "prod");
	pyroscope_encode(profile, &given, &bodies);
	CHECK_EQ(bodies.len, 2);
	profile_free(unpack(&bodies.items[0], &sent));

	AUTO(profile) struct profile *db = unpack(&bodies.items[1], &sent);

	CHECK_EQ(sent.len, 4);
	CHECK_STR(labels_get(&sent, "__name__"), "memory");
	CHECK_STR(labels_get(&sent, "__delta__"), "false");
	CHECK_STR(labels_get(&sent, "service_name"), "db");
	CHECK_STR(sample_profile_folded(db), "main;read_[k] 2\n");
	CHECK_EQ(profile_sample(db, 0).nr_labels, 0);

	bodies.len = 0;
	labels_set(&given, "service_name", "all");
	pyroscope_encode(profile, &given, &bodies);
	CHECK_EQ(bodies.len, 1);

	AUTO(profile) struct profile *all = unpack(&bodies.items[0], &sent);

	CHECK_STR(labels_get(&sent, "service_name"), "all");
	CHECK_EQ(profile_total(all, 0), 5);
	vec_fini(&bodies);
}

static void check_split(int nr_samples, int name_len)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
	AUTO(labels) struct labels sent = { 0 };
	struct pyroscope_bodies bodies = { 0 };
	int64_t total = 0;
	char name[1024];

	for (int i = 0; i < nr_samples; i++) {
		snprintf(name, sizeof(name), "%0*d", name_len, i);
		sample_profile_add(profile, "app", 1, name, 1);
	}
	pyroscope_encode(profile, NULL, &bodies);
	CHECK_EQ(bodies.len, 2);
	for (size_t i = 0; i < bodies.len; i++) {
		AUTO(profile) struct profile *piece = unpack(&bodies.items[i], &sent);

		CHECK_EQ(piece->time_ns, i * NS_PER_MS);
		total += profile_total(piece, 0);
	}
	CHECK_EQ(total, nr_samples);
	vec_fini(&bodies);
}

TEST(pyroscope_splits_a_profile_to_fit_and_keeps_the_total)
{
	check_split(16001, 5);
	check_split(1500, 1000);
}
