/* The protocols of the back ends: what to send for a profile, and what a reply means. No I/O. */
#pragma once

#include "http/http.h"
#include "profile/profile.h"

enum protocol_id {
	PROTOCOL_PYROSCOPE,
	PROTOCOL_INGEST,
	PROTOCOL_OTLP,
	PROTOCOL_PARCA,
	NR_PROTOCOLS,
};

enum protocol_verdict {
	PROTOCOL_ACCEPTED,
	PROTOCOL_REFUSED,	    /* it will never pass, unless a gateway refuses everything */
	PROTOCOL_NOT_AGAIN,	    /* it failed, and the protocol forbids another try */
	PROTOCOL_TOO_LARGE,	    /* its halves may: see protocol_split() */
	PROTOCOL_TOO_OLD,	    /* and so is the rest of its window */
	PROTOCOL_NEEDS_CREDENTIALS, /* nothing will pass until they are right */
	PROTOCOL_MISDIRECTED,	    /* nothing will pass until the URL or the protocol is right */
	PROTOCOL_FAILED,	    /* a fault of the server's, or something about this request */
	PROTOCOL_THROTTLED,	    /* too much at once, or a quota that will not lift */
	PROTOCOL_UNAVAILABLE,	    /* nothing would pass now */
};

/* Of the profile in one request. A single sample is sent whatever its size. */
struct protocol_limits {
	size_t bytes; /* as uncompressed pprof */
	size_t samples;
};

/* It can be moved by assignment, even while it is being sent. */
struct protocol_request {
	struct http_request http;
	struct protocol_limits size; /* of the profile in it */

	/* For protocol_split(). */
	struct bytes pprof;
	struct labels labels;
	uint64_t stride_ns;
};

struct protocol_requests {
	struct protocol_request *items;
	size_t len, cap;
};

struct protocol_wire;

struct protocol {
	const char *server;	       /* "a Pyroscope server", for messages */
	const char *path;	       /* for http_open() */
	struct protocol_limits limits; /* what a server with default settings takes */
	const struct protocol_wire *wire;
};

const struct protocol *protocol_get(enum protocol_id id);
/* Besides service_name. */
size_t protocol_max_labels(const struct protocol *protocol);
/* In the names of labels. The others get '_' in their place. */
bool protocol_takes_dots(const struct protocol *protocol);

/*
 * Appends to @out one request for each service in @profile, or several where one would be over
 * @limits, which are the protocol's own or lower. The service is service_name in @labels (which may
 * be NULL), else on the samples, else their comm. The same arguments always give the same bytes.
 */
void protocol_encode(const struct protocol *protocol, const struct profile *profile,
		     const struct labels *labels, struct protocol_limits limits,
		     struct protocol_requests *out);
/*
 * Appends to @out two requests that together replace @request, which stays the caller's and must
 * not be in @out. Returns false, and appends nothing, if it cannot be made smaller.
 */
bool protocol_split(const struct protocol *protocol, const struct protocol_request *request,
		    struct protocol_requests *out);
void protocol_request_fini(struct protocol_request *request); /* may be called twice */
void protocol_requests_fini(struct protocol_requests *requests);

enum protocol_verdict protocol_judge(const struct protocol *protocol,
				     const struct http_reply *reply);
/* For PROTOCOL_TOO_OLD: by how much at least, going by the server's words; 0 if they do not say. */
uint64_t protocol_too_old_by_ns(const struct http_reply *reply);
/* "push to URL: HTTP 401 ...; <remedy>", for a reply that was not accepted. It holds no secrets. */
void protocol_explain(const struct protocol *protocol, const char *shown_url,
		      const struct http_reply *reply, struct error *err);

static inline void cleanup_protocol_requests(struct protocol_requests *requests)
{
	protocol_requests_fini(requests);
}
