/* What names a process: a stream of pods, the lines of its cgroups, its environment, and rules. */
#include "discovery/json_stream.h"
#include "discovery/rules.h"
#include "tests/fuzz/fuzz.h"

static void label(const struct pod *pod, char *text)
{
	struct error err;
	struct strings one = { &text, 1 }, none = {};
	const struct rule_texts texts = {
		.include = rules_check_selector(text, &err) == 0 ? one : none,
		.relabel = rules_check_relabel(text, &err) == 0 ? one : none
	};
	AUTO(rules) struct rules *rules = rules_new(&texts);
	AUTO(labels) struct labels labels = {};
	AUTO(free) char *lines = xstrdup(text);
	struct place place = place_of_path(place_best_path(lines));
	struct program program = {};
	const struct subject subject = { .place = &place, .pod = pod, .program = &program };

	program_read_environment(&program, text, strlen(text));
	if (pod && pod->containers.len)
		snprintf(place.container_id, sizeof(place.container_id), "%s",
			 pod->containers.items->id);
	rules_judge(rules, &subject);
	rules_label(rules, &subject, &labels);
	program_fini(&program);
}

static void take(void *text, const char *json, size_t len)
{
	AUTO(json) json_t *object = json_loadb(json, len, JSON_ALLOW_NUL, NULL);
	AUTO(pod) struct pod *pod = pod_parse(object);

	label(pod, text);
}

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup(size ? (const char *)data : "", size);
	AUTO(json_stream) struct json_stream stream = { 0, take, text };

	label(NULL, text);
	FUZZ_CHECK(json_stream_feed(&stream, (const char *)data, size) ||
		   size > JSON_STREAM_MAX_BYTES);
}

void fuzz_seeds(void)
{
	fuzz_seed_text(
		"{\"metadata\":{\"uid\":\"u\",\"name\":\"a-1\",\"namespace\":\"n\",\"ownerReferences\":"
		"[{\"controller\":true,\"kind\":\"Job\",\"name\":\"a-12345678\"}]},\"spec\":{\"containers\":"
		"[{\"name\":\"c\",\"image\":\"i:1@sha256:ab\"}]},\"status\":{\"containerStatuses\":"
		"[{\"name\":\"c\",\"containerID\":\"x://1\"}]}}");
	fuzz_seed_text(
		"1:pids:/user-1.slice/a@1-b:c.service\n0::/kubepods-pod1b4e28ba_2fa1_11d2_883f_"
		"b9a761bde3fb.slice/run-r12.scope\n");
	fuzz_seed_text("OTEL_RESOURCE_ATTRIBUTES=service.name=a%20b,service.version=1");
	fuzz_seed_text("add a={unit}/{label.x} if pod!=a*|b,exe=c");
}
