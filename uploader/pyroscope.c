#include "uploader/pyroscope.h"

#include "base/alloc.h"
#include "profile/gzip.h"
#include "profile/pprof.h"
#include "profile/transform.h"
#include "uploader/push.pb-c.h"

const char *const pyroscope_headers[] = { "Content-Type: application/proto",
					  "Connect-Protocol-Version: 1", NULL };

/* Each value of a string label on a sample would make a series of its own. */
static const char *const local_labels[] = { PROFILE_LABEL_PID,	  PROFILE_LABEL_COMM,
					    PROFILE_LABEL_THREAD, PROFILE_LABEL_SERVICE,
					    PROFILE_LABEL_IN_USE, NULL };

/* A batch is not atomic and its reply does not say what failed, so a request holds one profile. */
static struct bytes pack_request(const struct labels *labels, const struct bytes *pprof)
{
	AUTO(free) Push__LabelPair *pairs = xcalloc(labels->len, sizeof(*pairs));
	AUTO(free) Push__LabelPair **pair_list = xcalloc(labels->len, sizeof(void *));
	AUTO(bytes) struct bytes gzipped = { 0 };
	Push__RawSample sample = PUSH__RAW_SAMPLE__INIT, *sample_list = &sample;
	Push__RawProfileSeries series = PUSH__RAW_PROFILE_SERIES__INIT, *series_list = &series;
	Push__PushRequest request = PUSH__PUSH_REQUEST__INIT;

	for (size_t i = 0; i < labels->len; i++) {
		push__label_pair__init(&pairs[i]);
		pairs[i].name = labels->items[i].key;
		pairs[i].value = labels->items[i].value;
		pair_list[i] = &pairs[i];
	}
	gzip_compress(pprof->items, pprof->len, &gzipped);
	sample.raw_profile = (ProtobufCBinaryData){ gzipped.len, gzipped.items };
	series.n_labels = labels->len;
	series.labels = pair_list;
	series.n_samples = 1;
	series.samples = &sample_list;
	request.n_series = 1;
	request.series = &series_list;

	size_t size = push__push_request__get_packed_size(&request);
	struct bytes body = { xmalloc(size), size, size };

	push__push_request__pack(&request, body.items);
	return body;
}

static void encode_series(const struct profile *profile, const struct labels *labels,
			  struct pyroscope_bodies *out)
{
	size_t total = profile_nr_samples(profile), count = PYROSCOPE_MAX_SAMPLES;
	uint64_t time_ns = profile->time_ns;

	for (size_t first = 0; first < total;) {
		count = MIN(count, total - first);

		AUTO(profile) struct profile *piece = profile_slice(profile, first, count);
		AUTO(bytes) struct bytes pprof = { 0 };

		piece->time_ns = time_ns;
		pprof_serialize(piece, &pprof);
		if (pprof.len > PYROSCOPE_MAX_PROFILE_BYTES && count > 1) {
			count = (count + 1) / 2;
			continue;
		}
		vec_push(out, pack_request(labels, &pprof));
		first += count;
		/* Of two profiles with the same labels and millisecond, the server keeps one. */
		time_ns += NS_PER_MS;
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

void pyroscope_encode(const struct profile *profile, const struct labels *labels,
		      struct pyroscope_bodies *out)
{
	AUTO(labels) struct labels series = { 0 };

	if (profile->kind == PROFILE_OTHER)
		return;
	labels_set(&series, "__name__", profile_kinds[profile->kind].pyroscope_name);
	/* Or the server may take allocations for running totals, and subtract the previous ones. */
	labels_set(&series, "__delta__", "false");
	labels_set_all(&series, labels);
	if (labels_get(&series, PROFILE_LABEL_SERVICE)) {
		AUTO(profile) struct profile *whole = profile_drop_labels(profile, local_labels);

		encode_series(whole, &series, out);
		return;
	}

	AUTO(profile_parts) struct profile_parts parts = { 0 };

	profile_split(profile, service_label(profile), local_labels, &parts);
	vec_for_each(part, &parts) {
		labels_set(&series, PROFILE_LABEL_SERVICE,
			   *part->value ? part->value : "unknown_service");
		encode_series(part->profile, &series, out);
	}
}

enum pyroscope_verdict pyroscope_judge(long status)
{
	if (status >= 200 && status < 300)
		return PYROSCOPE_ACCEPTED;
	if (status == 400 || status == 413 || status == 422)
		return PYROSCOPE_REFUSED;
	if (status == 429)
		return PYROSCOPE_THROTTLED;
	if (status == 500)
		return PYROSCOPE_FAILED;
	if (status < 200 || status == 408 || status == 409 || status == 499 || status > 501)
		return PYROSCOPE_UNAVAILABLE;
	return PYROSCOPE_MISDIRECTED;
}
