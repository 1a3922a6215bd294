/* Pyroscope's push.v1, over Connect. */
#include "uploader/wire.h"

#include "base/alloc.h"
#include "uploader/push.pb-c.h"

static const char *const headers[] = { "Content-Type: application/proto",
				       "Connect-Protocol-Version: 1", NULL };

/* A batch is not atomic and its reply does not say what failed, so a request holds one profile. */
static struct http_request pack(const struct wire_piece *piece)
{
	AUTO(labels) struct labels labels = { 0 };

	labels_set(&labels, "__name__", profile_kinds[piece->profile->kind].pyroscope_name);
	/* Or the server may take allocations for running totals, and subtract the previous ones. */
	labels_set(&labels, "__delta__", "false");
	labels_set_all(&labels, piece->labels);

	AUTO(free) Push__LabelPair *pairs = xcalloc(labels.len, sizeof(*pairs));
	AUTO(free) Push__LabelPair **pair_list = xcalloc(labels.len, sizeof(void *));
	Push__RawSample sample = PUSH__RAW_SAMPLE__INIT, *sample_list = &sample;
	Push__RawProfileSeries series = PUSH__RAW_PROFILE_SERIES__INIT, *series_list = &series;
	Push__PushRequest request = PUSH__PUSH_REQUEST__INIT;

	for (size_t i = 0; i < labels.len; i++) {
		push__label_pair__init(&pairs[i]);
		pairs[i].name = labels.items[i].key;
		pairs[i].value = labels.items[i].value;
		pair_list[i] = &pairs[i];
	}
	sample.raw_profile = (ProtobufCBinaryData){ piece->pprof->len, piece->pprof->items };
	series.n_labels = labels.len;
	series.labels = pair_list;
	series.n_samples = 1;
	series.samples = &sample_list;
	request.n_series = 1;
	request.series = &series_list;

	size_t size = push__push_request__get_packed_size(&request);
	struct bytes body = { xmalloc(size), size, size };

	push__push_request__pack(&request, body.items);
	return (struct http_request){ .headers = headers, .body = body };
}

static enum protocol_verdict judge_200(const struct http_reply *reply)
{
	if (strcmp(reply->media_type, "application/proto") != 0)
		return PROTOCOL_MISDIRECTED;

	Push__PushResponse *response =
		push__push_response__unpack(NULL, reply->text_len, (const uint8_t *)reply->text);

	if (!response)
		return PROTOCOL_MISDIRECTED;
	push__push_response__free_unpacked(response, NULL);
	return PROTOCOL_ACCEPTED;
}

/* Of the server's 30 labels, __name__ and __delta__ take two and service_name one. */
const struct protocol_wire wire_push = { .label_rules = { .max_labels = 27, .keeps_spans = true },
					 .offcpu = { "offcpu" },
					 .pack = pack,
					 .judge_200 = judge_200 };
