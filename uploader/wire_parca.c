/* Parca's WriteRaw, through its HTTP gateway, which takes protobuf's JSON form. */
#include "uploader/wire.h"

#include <ctype.h>

#include "base/base64.h"
#include "base/json_text.h"
#include "profile/pprof/pprof.h"
#include "profile/transform.h"

static const char *const headers[] = { "Content-Type: application/json", NULL };

static void put_label(struct bytes *out, const char *key, const char *value)
{
	wire_put(out, "{\"name\":");
	json_text_put(out, key, strlen(key));
	wire_put(out, ",\"value\":");
	json_text_put(out, value, strlen(value));
	wire_put(out, "}");
}

static void put_pprof(struct bytes *out, const struct bytes *pprof)
{
	if (out->items[out->len - 1] != '[')
		vec_push(out, ',');
	wire_put(out, "{\"rawProfile\":\"");
	base64_encode(pprof->items, pprof->len, out);
	wire_put(out, "\"}");
}

/* Parca takes every type in a pprof with a duration for a delta, so snapshots go in their own. */
static void put_some_types(struct bytes *out, const struct profile *profile, bool snapshots)
{
	size_t nr_flows = profile_kinds[profile->kind].nr_flow_types;
	AUTO(profile) struct profile *some = profile_normalize(profile);
	AUTO(bytes) struct bytes pprof = { 0 };
	bool any = false;

	if (snapshots) {
		profile_keep_types(some, nr_flows, profile->types.len - nr_flows);
		some->time_ns += some->duration_ns;
		some->duration_ns = 0;
	} else {
		profile_drop_snapshots(some);
	}
	for (size_t i = 0; i < some->types.len; i++)
		any |= profile_total(some, i) != 0;
	if (!any)
		return;
	pprof_encode(some, &pprof);
	put_pprof(out, &pprof);
}

static struct http_request pack(const struct wire_piece *piece)
{
	const struct profile_kind_info *kind = &profile_kinds[piece->profile->kind];
	struct bytes body = { 0 };

	wire_put(&body, "{\"series\":[{\"labels\":{\"labels\":[");
	/* Its interface lists time off the CPU only under its own agent's name. */
	put_label(&body, "__name__",
		  piece->profile->kind == PROFILE_OFFCPU ? "parca_agent" : kind->pyroscope_name);
	vec_for_each(label, piece->labels) {
		vec_push(&body, ',');
		put_label(&body, label->key, label->value);
	}
	wire_put(&body, "]},\"samples\":[");
	if (piece->profile->types.len > kind->nr_flow_types) {
		put_some_types(&body, piece->profile, false);
		put_some_types(&body, piece->profile, true);
	} else {
		put_pprof(&body, piece->pprof);
	}
	wire_put(&body, "]}]}");
	return (struct http_request){ .headers = headers, .body = body };
}

/* WriteRawResponse has no fields. */
static enum protocol_verdict judge_200(const struct http_reply *reply)
{
	const char *expected = "{}";

	for (size_t i = 0; i < reply->text_len; i++) {
		if (*expected && reply->text[i] == *expected)
			expected++;
		else if (!isspace((unsigned char)reply->text[i]))
			return PROTOCOL_MISDIRECTED;
	}
	return *expected || strcmp(reply->media_type, "application/json") != 0 ?
		       PROTOCOL_MISDIRECTED :
		       PROTOCOL_ACCEPTED;
}

const struct protocol_wire wire_parca = { .label_rules = { .max_labels = SIZE_MAX },
					  .offcpu = { "wallclock", { "samples", "count" } },
					  .pack = pack,
					  .judge_200 = judge_200 };
