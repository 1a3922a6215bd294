#include "uploader/job.h"

#include "base/alloc.h"

static size_t bytes_of(const struct job_request *request)
{
	return sizeof(*request) + request->wire.http.body.cap + request->wire.pprof.cap;
}

/* Empties @wires. */
static void add_requests(struct job *job, struct protocol_requests *wires,
			 struct pacing_record record, unsigned int nr_splits)
{
	vec_for_each(wire, wires) {
		struct job_request *request = xmalloc(sizeof(*request));

		*request = (struct job_request){ job, *wire, record, nr_splits };
		job->bytes += bytes_of(request);
		vec_push(&job->requests, request);
	}
	vec_fini(wires);
}

struct job *job_new(uint64_t id, const struct window *window, const struct protocol *protocol,
		    struct pacing_record record)
{
	struct job *job = xmalloc(sizeof(*job));
	struct protocol_requests wires = { 0 };

	*job = (struct job){ .id = id, .time_ns = window->time_ns };
	vec_for_each(profile, &window->profiles)
		protocol_encode(protocol, *profile, &window->labels, protocol->limits, &wires);
	add_requests(job, &wires, record, 0);
	return job;
}

static void free_request(struct job_request *request)
{
	protocol_request_fini(&request->wire);
	free(request->held_for);
	free(request);
}

void job_free(struct job *job)
{
	vec_for_each(request, &job->requests)
		free_request(*request);
	vec_fini(&job->requests);
	free(job);
}

static void remove_request(struct job_request *request)
{
	struct job *job = request->job;
	size_t kept = 0;

	vec_for_each(other, &job->requests)
		if (*other != request)
			job->requests.items[kept++] = *other;
	job->requests.len = kept;
	job->bytes -= bytes_of(request);
	free_request(request);
}

void job_settle(struct job_request *request)
{
	request->job->has_progress = true;
	remove_request(request);
}

bool job_split(struct job_request *request, const struct protocol *protocol,
	       struct pacing_record record)
{
	struct protocol_requests halves = { 0 };

	if (request->nr_splits == JOB_MAX_SPLITS ||
	    !protocol_split(protocol, &request->wire, &halves))
		return false;
	add_requests(request->job, &halves, record, request->nr_splits + 1);
	remove_request(request);
	return true;
}
