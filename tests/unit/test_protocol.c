#include "base/alloc.h"
#include "base/base64.h"
#include "base/clock.h"
#include "http/credentials.h"
#include "http/proxy.h"
#include "profile/pprof/gzip.h"
#include "profile/pprof/pprof.h"
#include "tests/unit/check.h"
#include "tests/unit/sample_profile.h"
#include "uploader/protocol.h"
#include "uploader/push.pb-c.h"
#include "uploader/semconv.h"

#define PUSH protocol_get(PROTOCOL_PYROSCOPE)

/* Decodes and frees @sent. The profile must be within the server's limits. */
static struct profile *unpack(struct protocol_request *sent, struct labels *labels)
{
	const struct bytes *body = &sent->http.body;
	Push__PushRequest *request = push__push_request__unpack(NULL, body->len, body->items);
	AUTO(bytes) struct bytes plain = { 0 };
	struct profile *profile = NULL;
	struct error err;

	CHECK(request && request->n_series == 1 && request->series[0]->n_samples == 1);

	const Push__RawProfileSeries *series = request->series[0];
	ProtobufCBinaryData raw = series->samples[0]->raw_profile;

	for (size_t i = 0; i < series->n_labels; i++)
		labels_set(labels, series->labels[i]->name, series->labels[i]->value);
	CHECK_EQ(gzip_decompress(raw.data, raw.len, 1 << 20, &plain, &err), 0);
	CHECK_EQ(pprof_decode(plain.items, plain.len, &profile, &err), 0);
	CHECK(profile_nr_samples(profile) <= 16000);
	push__push_request__free_unpacked(request, NULL);
	protocol_request_fini(sent);
	return profile;
}

TEST(protocol_sends_a_series_for_each_service_without_process_labels)
{
	AUTO(profile) struct profile *profile = sample_profile_new(PROFILE_MEMORY, 1);
	AUTO(labels) struct labels given = { 0 }, sent = { 0 };
	struct protocol_requests requests = { 0 };

	labels_set(&given, "env", "prod");
	protocol_encode(PUSH, profile, &given, PUSH->limits, &requests);
	CHECK_EQ(requests.len, 2);
	profile_free(unpack(&requests.items[0], &sent));

	AUTO(profile) struct profile *db = unpack(&requests.items[1], &sent);

	CHECK_EQ(sent.len, 4);
	CHECK_STR(labels_get(&sent, "__name__"), "memory");
	CHECK_STR(labels_get(&sent, "__delta__"), "false");
	CHECK_STR(labels_get(&sent, "service_name"), "db");
	CHECK_STR(sample_profile_folded(db), "main;read_[k] 2\n");
	CHECK_EQ(profile_sample(db, 0).nr_labels, 0);

	requests.len = 0;
	labels_set(&given, "service_name", "all");
	protocol_encode(PUSH, profile, &given, PUSH->limits, &requests);
	CHECK_EQ(requests.len, 1);

	AUTO(profile) struct profile *all = unpack(&requests.items[0], &sent);

	CHECK_STR(labels_get(&sent, "service_name"), "all");
	CHECK_EQ(profile_total(all, 0), 5);
	vec_fini(&requests);
}

static void check_split(int nr_samples, int name_len)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
	AUTO(labels) struct labels sent = { 0 };
	struct protocol_requests requests = { 0 };
	int64_t total = 0;
	char name[1024];

	for (int i = 0; i < nr_samples; i++) {
		snprintf(name, sizeof(name), "%0*d", name_len, i);
		sample_profile_add(profile, "app", 1, name, 1);
	}
	protocol_encode(PUSH, profile, NULL, PUSH->limits, &requests);
	CHECK_EQ(requests.len, 2);
	for (size_t i = 0; i < requests.len; i++) {
		AUTO(profile) struct profile *piece = unpack(&requests.items[i], &sent);

		CHECK_EQ(piece->time_ns, i * NS_PER_MS);
		total += profile_total(piece, 0);
	}
	CHECK_EQ(total, nr_samples);
	vec_fini(&requests);
}

TEST(protocol_splits_a_profile_to_fit_and_keeps_the_total)
{
	check_split(16001, 5);
	check_split(1500, 1000);
}

TEST(protocol_gives_every_piece_its_own_time_however_often_it_is_split)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
	AUTO(protocol_requests) struct protocol_requests requests = { 0 };
	AUTO(labels) struct labels sent = { 0 };
	bool taken[1000] = { 0 };
	int64_t total = 0;

	for (int i = 1; i <= 50; i++) {
		AUTO(free) char *name = xasprintf("f%d", i);

		sample_profile_add(profile, "app", 1, name, i);
	}
	protocol_encode(PUSH, profile, NULL, (struct protocol_limits){ SIZE_MAX, 20 }, &requests);
	CHECK_EQ(requests.len, 3);
	while (requests.len) {
		struct protocol_request request = requests.items[--requests.len];

		if (protocol_split(PUSH, &request, &requests)) {
			protocol_request_fini(&request);
			continue;
		}

		AUTO(profile) struct profile *piece = unpack(&request, &sent);
		size_t ms = piece->time_ns / NS_PER_MS;

		CHECK_EQ(profile_nr_samples(piece), 1);
		CHECK(ms < ARRAY_SIZE(taken) && !taken[ms]);
		taken[ms] = true;
		total += profile_total(piece, 0);
	}
	CHECK_EQ(total, 50 * 51 / 2);
	CHECK_STR(labels_get(&sent, "service_name"), "app");
}

TEST(protocol_cleans_labels_and_joins_services_that_become_equal)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
	AUTO(protocol_requests) struct protocol_requests requests = { 0 };
	AUTO(labels) struct labels given = { 0 }, sent = { 0 };
	char overlong[2050] = "";

	memset(overlong, 'x', 2047);
	memcpy(overlong + 2047, "\xc3\xa9", 3);
	labels_set(&given, "1app.io/name", "a\xff");
	labels_set(&given, "long", overlong);
	labels_set(&given, "blank", " ");
	labels_set(&given, "__name__", "mine");
	for (int i = 0; i < 40; i++)
		labels_set(&given, (char[]){ 'k', (char)('0' + i / 10), (char)('0' + i % 10), 0 },
			   "v");
	sample_profile_add(profile, "a\nb", 1, "main", 1);
	sample_profile_add(profile, " a\tb ", 2, "main", 2);
	protocol_encode(PUSH, profile, &given, PUSH->limits, &requests);
	CHECK_EQ(requests.len, 1);

	AUTO(profile) struct profile *both = unpack(&requests.items[0], &sent);

	CHECK_EQ(profile_total(both, 0), 3);
	CHECK_EQ(sent.len, 30);
	CHECK_STR(labels_get(&sent, "service_name"), "a_b");
	CHECK_STR(labels_get(&sent, "__name__"), "process_cpu");
	CHECK_STR(labels_get(&sent, "_1app_io_name"), "a\xef\xbf\xbd");
	CHECK_EQ(strlen(labels_get(&sent, "long")), 2047);
	CHECK(!labels_get(&sent, "blank"));
}

TEST(protocol_sends_no_in_use_types_where_there_are_none)
{
	AUTO(profile) struct profile *profile = sample_profile_new(PROFILE_MEMORY, 1);
	AUTO(protocol_requests) struct protocol_requests requests = { 0 };
	AUTO(bytes) struct bytes plain = { 0 };
	struct error err;

	profile_drop_snapshots(profile);
	protocol_encode(protocol_get(PROTOCOL_OTLP), profile, NULL, PUSH->limits, &requests);
	protocol_encode(protocol_get(PROTOCOL_PARCA), profile, NULL, PUSH->limits, &requests);
	CHECK_EQ(requests.len, 2 * 2 + 2);

	const struct bytes *otlp = &requests.items[1].http.body;
	struct bytes *parca = &requests.items[4].http.body;

	CHECK_EQ(gzip_decompress(otlp->items, otlp->len, 1 << 20, &plain, &err), 0);
	CHECK(memmem(plain.items, plain.len, "alloc_space", 11));
	CHECK(!memmem(plain.items, plain.len, "inuse", 5));
	vec_push(parca, '\0');
	CHECK_CONTAINS((char *)parca->items, "[{\"rawProfile");
	CHECK(!strstr((char *)parca->items, ",{\"rawProfile"));
}

#define OUTSIDE(time)                                                                            \
	"is outside of ingestion window (profile timestamp: 2030-01-01 " time " +0000 UTC, the " \
	"ingestion window starts at 2030-01-01 07:00:00 +0000 UTC and ends at 2030-01-01 08:10:00"

#define OTLP_TYPE "application/x-protobuf"

static struct http_reply reply_of(long status, const char *type, const char *text)
{
	struct http_reply reply = { .status = status, .text_len = strlen(text) };

	snprintf(reply.media_type, sizeof(reply.media_type), "%s", type);
	memcpy(reply.text, text, reply.text_len);
	return reply;
}

TEST(protocol_takes_no_login_page_for_success_whatever_its_type)
{
	static const char *const pages[] = { "<!-- sso --><html>", "\xef\xbb\xbf<html>",
					     "<?xml version=\"1.0\"?>", "{\"login\":true}", "OK" };
	static const char *const types[] = { "", "text/html", "application/json",
					     "application/proto", OTLP_TYPE };

	for (enum protocol_id id = 0; id < NR_PROTOCOLS; id++) {
		for (size_t i = 0; i < ARRAY_SIZE(pages) * ARRAY_SIZE(types); i++) {
			struct http_reply reply = reply_of(200, types[i % ARRAY_SIZE(types)],
							   pages[i / ARRAY_SIZE(types)]);

			CHECK_EQ(protocol_judge(protocol_get(id), &reply), PROTOCOL_MISDIRECTED);
		}
	}
}

TEST(protocol_reads_how_much_too_old_a_profile_is)
{
	struct http_reply dated = reply_of(400, "", OUTSIDE("06:59:00"));
	struct http_reply in_spring = reply_of(
		400, "",
		"profile timestamp: 2030-03-31 01:59:00.25 +0100 CET, the ingestion window starts at 2030-03-31 03:00:00 +0200 CEST");
	struct http_reply bare = reply_of(400, "", "outside of ingestion window");

	CHECK_EQ(protocol_too_old_by_ns(&dated), 59 * NS_PER_SEC);
	CHECK_EQ(protocol_too_old_by_ns(&bare), 0);
	CHECK_EQ(protocol_too_old_by_ns(&in_spring), 59 * NS_PER_SEC);
}

TEST(protocol_knows_when_a_proxy_is_in_the_way)
{
	const struct http_options options = { .proxy = (char *)"http://proxy",
					      .no_proxy = (char *)".corp.test, 10.0.0.0/9,::1" };

	CHECK(!proxy_for(&options, "http://me:pass@a.CORP.test:4040/x"));
	CHECK(!proxy_for(&options, "https://10.127.0.1"));
	CHECK(!proxy_for(&options, "http://[::1]:80"));
	CHECK_STR(proxy_for(&options, "http://10.128.0.1"), "http://proxy");
	CHECK_STR(proxy_for(&options, "http://notcorp.test"), "http://proxy");
}

TEST(protocol_gives_each_frame_its_opentelemetry_type)
{
	static const struct {
		const char *file, *source, *runtime, *type;
	} cases[] = {
		{ "[kernel:xfs]", "", "go", "kernel" },
		{ "/bin/app", "main.go", "go", "go" },
		{ "/bin/app", "cgo.c", "go", "native" },
		{ "/bin/app", "main.rs", "native", "rust" },
		{ "[runtime:python]", "a.py", NULL, "cpython" },
		{ "[jit]", "", "node", "v8js" },
		{ "[jit]", "", "native", "none" },
	};
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct profile_mapping mapping = { .filename = profile_add_string(profile,
										  cases[i].file) };
		struct profile_function function = { .filename = profile_add_string(
							     profile, cases[i].source) };
		struct profile_line line = { profile_add_function(profile, &function) };
		uint32_t id = profile_add_location(
			profile, profile_add_mapping(profile, &mapping, 0), 0, &line, 1);

		CHECK_STR(
			semconv_frame_type(profile, profile_location(profile, id), cases[i].runtime) ?:
				"none",
			cases[i].type);
	}
}

TEST(protocol_tells_replies_apart)
{
	static const struct {
		enum protocol_id id;
		int status;
		const char *text;
		enum protocol_verdict verdict;
		const char *type;
	} cases[] = {
		{ PROTOCOL_PYROSCOPE, 200, "", PROTOCOL_ACCEPTED, "application/proto" },
		{ PROTOCOL_PYROSCOPE, 200, "", PROTOCOL_MISDIRECTED },
		{ PROTOCOL_PYROSCOPE, 204, "", PROTOCOL_MISDIRECTED, "application/proto" },
		{ PROTOCOL_PYROSCOPE, 400,
		  "uncompressed profile payload size exceeds limit of 4.2 MB", PROTOCOL_TOO_LARGE },
		{ PROTOCOL_PYROSCOPE, 400, "labels '{note=\"i/o timeout\"}' are bad",
		  PROTOCOL_REFUSED },
		{ PROTOCOL_PYROSCOPE, 400, "\xef\xbb\xbf<!-- gateway -->", PROTOCOL_MISDIRECTED },
		{ PROTOCOL_PYROSCOPE, 0, "", PROTOCOL_UNAVAILABLE },
		{ PROTOCOL_PYROSCOPE, 400, "bad label", PROTOCOL_REFUSED },
		{ PROTOCOL_PYROSCOPE, 400, "it exceeds the size limit", PROTOCOL_TOO_LARGE },
		{ PROTOCOL_PYROSCOPE, 400, OUTSIDE("06:59:00"), PROTOCOL_TOO_OLD },
		{ PROTOCOL_PYROSCOPE, 400, OUTSIDE("08:11:00"), PROTOCOL_FAILED },
		{ PROTOCOL_PYROSCOPE, 400, "<html>No required SSL certificate",
		  PROTOCOL_MISDIRECTED },
		{ PROTOCOL_PYROSCOPE, 400, "Client sent an HTTP request to an HTTPS server.",
		  PROTOCOL_MISDIRECTED },
		{ PROTOCOL_PYROSCOPE, 401, "", PROTOCOL_NEEDS_CREDENTIALS },
		{ PROTOCOL_PYROSCOPE, 404, "", PROTOCOL_MISDIRECTED },
		{ PROTOCOL_PYROSCOPE, 413, "<html>", PROTOCOL_TOO_LARGE },
		{ PROTOCOL_PYROSCOPE, 422, "", PROTOCOL_REFUSED },
		{ PROTOCOL_PYROSCOPE, 429, "push rate limit", PROTOCOL_THROTTLED },
		{ PROTOCOL_PYROSCOPE, 500, "", PROTOCOL_FAILED },
		{ PROTOCOL_PYROSCOPE, 503, "", PROTOCOL_UNAVAILABLE },
		{ PROTOCOL_INGEST, 422, "", PROTOCOL_FAILED },
		{ PROTOCOL_OTLP, 200, "\x0a\x02\x08\x01" /* one rejected */, PROTOCOL_NOT_AGAIN,
		  OTLP_TYPE },
		{ PROTOCOL_OTLP, 200, "\x0a\x03\x12\x01!" /* a warning */, PROTOCOL_ACCEPTED,
		  OTLP_TYPE },
		{ PROTOCOL_OTLP, 401, "", PROTOCOL_NEEDS_CREDENTIALS },
		{ PROTOCOL_OTLP, 404, "", PROTOCOL_MISDIRECTED },
		{ PROTOCOL_OTLP, 408, "", PROTOCOL_NOT_AGAIN },
		{ PROTOCOL_OTLP, 429, "", PROTOCOL_THROTTLED },
		{ PROTOCOL_OTLP, 500, "", PROTOCOL_NOT_AGAIN },
		{ PROTOCOL_OTLP, 502, "", PROTOCOL_UNAVAILABLE },
		{ PROTOCOL_OTLP, 504, "", PROTOCOL_UNAVAILABLE },
		{ PROTOCOL_OTLP, 507, "", PROTOCOL_NOT_AGAIN },
		{ PROTOCOL_INGEST, 200, "", PROTOCOL_ACCEPTED },
		{ PROTOCOL_INGEST, 200, "", PROTOCOL_MISDIRECTED, "text/html" },
		{ PROTOCOL_PARCA, 200, "{ }\n", PROTOCOL_ACCEPTED, "application/json" },
		{ PROTOCOL_PARCA, 200, "", PROTOCOL_MISDIRECTED, "application/json" },
		{ PROTOCOL_PARCA, 200, "\n<!DOCTYPE html>", PROTOCOL_MISDIRECTED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct http_reply reply =
			reply_of(cases[i].status, cases[i].type ?: "", cases[i].text);

		if (protocol_judge(protocol_get(cases[i].id), &reply) != cases[i].verdict)
			check_fail(__FILE__, __LINE__, "wrong verdict for case %zu", i);
	}
}

TEST(protocol_replies_lose_even_a_secret_that_is_cut_off)
{
	AUTO(credentials) struct credentials credentials = { 0 };
	char text[] = "not hunter2, nor hunt";
	struct error err;

	CHECK_EQ(credentials_load(&(struct http_options){ 0 }, "http://me:hunter%32@host",
				  &credentials, &err),
		 0);
	credentials_hide(&credentials, text, strlen(text), true);
	CHECK_STR(text, "not *******, nor ****");
}

TEST(protocol_sends_nothing_while_the_token_file_is_bad)
{
	AUTO(free) char *path = xasprintf("%s/token", check_tmp_dir());
	AUTO(file) FILE *file = fopen(path, "w");
	AUTO(http) struct http *http = NULL;
	struct http_request request = { 0 };
	struct http_reply reply;
	struct error err;

	CHECK(file && fputs("token\n", file) >= 0 && fflush(file) == 0);
	CHECK_EQ(http_open("http://127.0.0.1:0", PUSH->path,
			   &(struct http_options){ .token_file = path }, &http, &err),
		 0);
	CHECK(fputs("Host: other\n", file) >= 0 && fflush(file) == 0);
	http_send(http, &request, &request);
	http_wait(http, -1, -1);
	CHECK(http_take_reply(http, &reply) && reply.tag == &request);
	CHECK_EQ(protocol_judge(PUSH, &reply), PROTOCOL_NEEDS_CREDENTIALS);
	CHECK_CONTAINS(reply.text, "is not one line of text");
}

TEST(protocol_base64_is_padded)
{
	AUTO(bytes) struct bytes text = { 0 };

	for (size_t len = 0; len <= 4; len++)
		base64_encode("\xfb\xff"
			      "ob",
			      len, &text);
	vec_push(&text, '\0');
	CHECK_STR((char *)text.items, "+w==+/8=+/9v+/9vYg==");
}
