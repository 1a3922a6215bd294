/* Pyroscope's older /ingest: the labels in the query, and pprof as the body. */
#include "uploader/wire.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/url.h"

static const char *const headers[] = { "Content-Type: application/octet-stream", NULL };

static void put_escaped(struct bytes *out, const char *text)
{
	AUTO(free) char *escaped = url_percent_encode(text);

	wire_put(out, escaped);
}

/* "app{key=value,...}". Few characters may be in app, but the label service_name overrides it. */
static void put_name(struct bytes *out, const struct labels *labels)
{
	for (const char *at = labels_get(labels, PROFILE_LABEL_SERVICE); *at; at++)
		vec_push(out,
			 isalnum((unsigned char)*at) || strchr(".-", *at) ? (uint8_t)*at : '_');
	vec_for_each(label, labels) {
		put_escaped(out, label == labels->items ? "{" : ",");
		put_escaped(out, label->key);
		put_escaped(out, "=");
		put_escaped(out, label->value);
	}
	put_escaped(out, "}");
}

/* The server derives __name__ from the sample types, and arrives at what push.v1 sends. */
static struct http_request pack(const struct wire_piece *piece)
{
	const struct profile *profile = piece->profile;
	struct http_request request = { .headers = headers };
	AUTO(bytes) struct bytes name = { 0 };

	put_name(&name, piece->labels);
	request.query =
		xasprintf("name=%.*s&format=pprof&spyName=smolder&from=%" PRIu64 "&until=%" PRIu64,
			  (int)name.len, (const char *)name.items, profile->time_ns / NS_PER_SEC,
			  (profile->time_ns + profile->duration_ns) / NS_PER_SEC);
	vec_append(&request.body, piece->pprof->items, piece->pprof->len);
	return request;
}

/* The server writes nothing, not even a type. A proxy may add its default one. */
static enum protocol_verdict judge_200(const struct http_reply *reply)
{
	return reply->text_len || strstr(reply->media_type, "html") ? PROTOCOL_MISDIRECTED :
								      PROTOCOL_ACCEPTED;
}

/* The server adds the label pyroscope_spy, which leaves room for one fewer than push.v1 has. */
const struct protocol_wire wire_ingest = {
	.label_rules = { .max_labels = 26, .forbidden = ",}", .keeps_spans = true },
	/* It would file any type with "cpu" in its name as CPU time. */
	.offcpu = { "waiting" },
	.pack = pack,
	.judge_200 = judge_200,
	.outage_is_422 = true
};
