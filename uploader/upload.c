#include "uploader/upload.h"

#include "base/alloc.h"

static size_t bytes_of(const struct upload_request *request)
{
	return sizeof(*request) + request->wire.http.body.cap + request->wire.pprof.cap;
}

/* Empties @wires. */
static void add_requests(struct upload *upload, struct protocol_requests *wires,
			 struct pacing_record record, unsigned int nr_splits)
{
	vec_for_each(wire, wires) {
		struct upload_request *request = xmalloc(sizeof(*request));

		*request = (struct upload_request){ upload, *wire, record, nr_splits };
		upload->bytes += bytes_of(request);
		vec_push(&upload->requests, request);
	}
	vec_fini(wires);
}

struct upload *upload_new(uint64_t id, const struct stored_window *window,
			  const struct protocol *protocol, struct pacing_record record)
{
	struct upload *upload = xmalloc(sizeof(*upload));
	struct protocol_requests wires = { 0 };

	*upload = (struct upload){ .id = id, .time_ns = window->time_ns, .protocol = protocol };
	vec_for_each(profile, &window->profiles)
		protocol_encode(protocol, *profile, &window->labels, protocol->limits, &wires);
	add_requests(upload, &wires, record, 0);
	return upload;
}

static void free_request(struct upload_request *request)
{
	protocol_request_fini(&request->wire);
	free(request->held_for);
	free(request);
}

void upload_free(struct upload *upload)
{
	if (!upload)
		return;
	vec_for_each(request, &upload->requests)
		free_request(*request);
	vec_fini(&upload->requests);
	free(upload);
}

static void remove_request(struct upload_request *request)
{
	struct upload *upload = request->upload;
	size_t kept = 0;

	vec_for_each(other, &upload->requests)
		if (*other != request)
			upload->requests.items[kept++] = *other;
	upload->requests.len = kept;
	upload->bytes -= bytes_of(request);
	free_request(request);
}

void upload_settle(struct upload_request *request)
{
	request->upload->has_progress = true;
	remove_request(request);
}

bool upload_split(struct upload_request *request, const struct protocol *protocol,
		  struct pacing_record record)
{
	struct protocol_requests halves = { 0 };

	if (request->nr_splits == UPLOAD_MAX_SPLITS ||
	    !protocol_split(protocol, &request->wire, &halves))
		return false;
	add_requests(request->upload, &halves, record, request->nr_splits + 1);
	remove_request(request);
	return true;
}
