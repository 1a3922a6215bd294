#include "uploader/protocol.h"

#include "base/clock.h"
#include "profile/pprof/gzip.h"
#include "profile/pprof/pprof.h"
#include "profile/transform.h"
#include "uploader/wire.h"

/* Pyroscope's default rate limit lets nothing above 2 MiB through, ever. */
#define PYROSCOPE_LIMITS .limits = { .bytes = (size_t)1 << 20, .samples = 16000 }

static const struct protocol protocols[NR_PROTOCOLS] = {
	[PROTOCOL_PYROSCOPE] = { .server = "a Pyroscope server",
				 .path = "/push.v1.PusherService/Push",
				 PYROSCOPE_LIMITS,
				 .wire = &wire_push },
	[PROTOCOL_INGEST] = { .server = "a Pyroscope server",
			      .path = "/ingest",
			      PYROSCOPE_LIMITS,
			      .wire = &wire_ingest },
	/* A collector takes more, but may pass it on to Pyroscope. */
	[PROTOCOL_OTLP] = { .server = "an OTLP/HTTP receiver",
			    .path = "/v1development/profiles",
			    PYROSCOPE_LIMITS,
			    .wire = &wire_otlp },
	[PROTOCOL_PARCA] = { .server = "a Parca server",
			     .path = "/api/profiles/writeraw",
			     .limits = { .bytes = (size_t)16 << 20, .samples = SIZE_MAX },
			     .wire = &wire_parca },
};

const struct protocol *protocol_get(enum protocol_id id)
{
	return &protocols[id];
}

size_t protocol_max_labels(const struct protocol *protocol)
{
	return protocol->wire->label_rules.max_labels;
}

bool protocol_takes_dots(const struct protocol *protocol)
{
	return protocol->wire->label_rules.rename;
}

static struct http_request pack_offcpu(const struct protocol_wire *wire,
				       const struct profile *piece, const struct labels *labels)
{
	AUTO(profile) struct profile *recast = profile_normalize(piece);
	AUTO(bytes) struct bytes pprof = {};

	profile_keep_types(recast, profile_kinds[PROFILE_OFFCPU].default_type, 1);
	recast->types.items[0].type = profile_add_string(recast, wire->offcpu.type);
	recast->default_type = 0;
	recast->period_type.type = profile_add_string(recast, wire->offcpu.period_type.type);
	recast->period_type.unit = profile_add_string(recast, wire->offcpu.period_type.unit);
	recast->period = recast->period_type.type != 0;

	AUTO(profile) struct profile *normal = profile_normalize(recast);

	pprof_encode(normal, &pprof);
	return wire->pack(&(struct wire_piece){ normal, &pprof, labels });
}

/* @plain is @piece, serialized. */
static struct protocol_request make_request(const struct protocol *protocol,
					    const struct profile *piece, const struct bytes *plain,
					    const struct labels *labels)
{
	struct protocol_request request = { .size = { plain->len, profile_nr_samples(piece) } };

	gzip_compress(plain->items, plain->len, &request.pprof);
	labels_set_all(&request.labels, labels);
	request.http =
		piece->kind == PROFILE_OFFCPU ?
			pack_offcpu(protocol->wire, piece, labels) :
			protocol->wire->pack(&(struct wire_piece){ piece, &request.pprof, labels });
	return request;
}

/*
 * Of two profiles with the same labels and millisecond, Pyroscope keeps one. So @whole owns the
 * times that are multiples of @stride_ns after its own, and deals them out to its pieces in turn.
 * However often those are split again, no two get the same time.
 */
static void encode_pieces(const struct protocol *protocol, const struct profile *whole,
			  const struct labels *labels, struct protocol_limits limits,
			  uint64_t stride_ns, struct protocol_requests *out)
{
	size_t total = profile_nr_samples(whole), count = MAX(limits.samples, 1);
	size_t nr_pieces = 0;

	for (size_t first = 0; first < total;) {
		count = MIN(count, total - first);

		AUTO(profile) struct profile *slice = NULL;
		AUTO(bytes) struct bytes plain = { 0 };

		if (count < total) {
			slice = profile_slice(whole, first, count);
			slice->time_ns += nr_pieces * stride_ns;
		}
		pprof_serialize(slice ?: whole, &plain);
		if (plain.len > limits.bytes && count > 1) {
			count = (count + 1) / 2;
			continue;
		}
		vec_push(out, make_request(protocol, slice ?: whole, &plain, labels));
		first += count;
		nr_pieces++;
	}
	for (size_t i = 1; i <= nr_pieces; i++)
		out->items[out->len - i].stride_ns = nr_pieces * stride_ns;
}

/*
 * A server sizes and stores each profile of a request by itself. If some passed and the rest were
 * throttled, a retry would store those twice, so each gets a request of its own.
 */
static void encode_each_type(const struct protocol *protocol, const struct series *series,
			     struct protocol_limits limits, struct protocol_requests *out)
{
	for (size_t type = 0; type < series->profile->types.len; type++) {
		AUTO(profile) struct profile *copy = profile_normalize(series->profile);

		profile_keep_types(copy, type, 1);

		AUTO(profile) struct profile *single = profile_normalize(copy);

		encode_pieces(protocol, single, &series->labels, limits, NS_PER_MS, out);
	}
}

void protocol_encode(const struct protocol *protocol, const struct profile *profile,
		     const struct labels *labels, struct protocol_limits limits,
		     struct protocol_requests *out)
{
	AUTO(series_list) struct series_list list = { 0 };

	if (profile->kind == PROFILE_OTHER)
		return;
	series_divide(profile, labels, &protocol->wire->label_rules, &list);
	vec_for_each(series, &list) {
		if (profile->kind == PROFILE_MEMORY && protocol->wire->has_profile_for_each_type)
			encode_each_type(protocol, series, limits, out);
		else
			encode_pieces(protocol, series->profile, &series->labels, limits, NS_PER_MS,
				      out);
	}
}

bool protocol_split(const struct protocol *protocol, const struct protocol_request *request,
		    struct protocol_requests *out)
{
	const struct protocol_limits half = { SIZE_MAX, (request->size.samples + 1) / 2 };
	AUTO(profile) struct profile *whole = NULL;
	struct error err;

	if (request->size.samples < 2 ||
	    pprof_decode(request->pprof.items, request->pprof.len, &whole, &err) < 0)
		return false;
	/* Any further, and the pieces would take times from the next window. */
	if (2 * request->stride_ns > MAX(whole->duration_ns, NS_PER_SEC))
		return false;
	encode_pieces(protocol, whole, &request->labels, half, request->stride_ns, out);
	return true;
}

void protocol_request_fini(struct protocol_request *request)
{
	free(TAKE(request->http.query));
	vec_fini(&request->http.body);
	vec_fini(&request->pprof);
	labels_fini(&request->labels);
}

void protocol_requests_fini(struct protocol_requests *requests)
{
	vec_for_each(request, requests)
		protocol_request_fini(request);
	vec_fini(requests);
}
