/* What differs between the protocols on the wire. Only uploader/ uses this. */
#pragma once

#include "uploader/protocol.h"
#include "uploader/series.h"

/* What one request carries. */
struct wire_piece {
	const struct profile *profile; /* normal, and of one of our kinds */
	const struct bytes *pprof;     /* the same, gzipped */
	const struct labels *labels;   /* cleaned, with service_name */
};

/* Each server has its own name for time off the CPU, and none has one for the count of waits. */
struct wire_offcpu {
	const char *type;		      /* in nanoseconds */
	struct profile_type_name period_type; /* or NULLs, for none */
};

struct protocol_wire {
	struct series_rules label_rules;
	struct wire_offcpu offcpu;
	struct http_request (*pack)(const struct wire_piece *piece);
	/* Of a 200: PROTOCOL_MISDIRECTED unless its type and body are the protocol's own. */
	enum protocol_verdict (*judge_200)(const struct http_reply *reply);
	bool outage_is_422; /* as well as a bad profile */
	/* Then pack() sends the first type alone, and a heap's are handed to it one by one. */
	bool has_profile_for_each_type;
	bool retries_as_otlp; /* of the server's failures, only 429, 502, 503 and 504 */
};

extern const struct protocol_wire wire_push, wire_ingest, wire_otlp, wire_parca;

static inline void wire_put(struct bytes *out, const char *text)
{
	vec_append(out, text, strlen(text));
}
