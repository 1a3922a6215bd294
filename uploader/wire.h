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
	/* Optional: whether a 2xx reply says that the profile was dropped all the same. */
	bool (*is_rejection)(const struct http_reply *reply);
	bool outage_is_422; /* as well as a bad profile */
};

extern const struct protocol_wire wire_push, wire_ingest, wire_otlp, wire_parca;

static inline void wire_put(struct bytes *out, const char *text)
{
	vec_append(out, text, strlen(text));
}
