#include "uploader/uploader.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/url.h"
#include "uploader/job.h"

#define NEVER UINT64_MAX
#define MEMORY_PARTS 16

struct uploader {
	struct http *http;
	const struct protocol *protocol;
	char *shown_url;
	struct uploader_hooks hooks;
	struct pacing pacing;
	VEC(struct job *) jobs; /* by falling id */
	bool draining, hurried, failed_in_hurry;
};

int uploader_new(const struct uploader_options *options, const struct uploader_hooks *hooks,
		 struct uploader **out, struct error *err)
{
	AUTO(uploader) struct uploader *uploader = xcalloc(1, sizeof(*uploader));

	uploader->protocol = protocol_get(options->protocol);
	uploader->hooks = *hooks;
	uploader->shown_url = url_redact(options->url);
	pacing_init(&uploader->pacing, options->max_requests ?: UPLOADER_DEFAULT_REQUESTS,
		    hash_combine(clock_unix_ns(), clock_mono_ns()));
	if (http_open(options->url, uploader->protocol->path, options->http, &uploader->http, err) <
	    0)
		return error_code(err);
	*out = TAKE(uploader);
	return 0;
}

void uploader_free(struct uploader *uploader)
{
	if (!uploader)
		return;
	http_free(uploader->http);
	vec_for_each(job, &uploader->jobs)
		job_free(*job);
	vec_fini(&uploader->jobs);
	free(uploader->shown_url);
	free(uploader);
}

bool uploader_is_too_old(const struct uploader *uploader, uint64_t time_ns)
{
	uint64_t max_age_ns = uploader->protocol->max_age_ns;

	return max_age_ns && time_ns + max_age_ns < clock_unix_ns();
}

bool uploader_has_window(const struct uploader *uploader, uint64_t id)
{
	vec_for_each(job, &uploader->jobs)
		if ((*job)->id == id)
			return true;
	return false;
}

struct uploader_load uploader_get_load(const struct uploader *uploader)
{
	struct uploader_load load = { .windows = uploader->jobs.len };

	vec_for_each(job, &uploader->jobs) {
		load.bytes += (*job)->bytes;
		load.requests += (*job)->requests.len;
		load.under_way += (*job)->nr_under_way;
	}
	return load;
}

/* Whether it holds 1/@parts of its limits or more. */
static bool is_filled_to(const struct uploader *uploader, unsigned int parts)
{
	struct uploader_load load = uploader_get_load(uploader);

	return load.windows >= UPLOADER_MAX_WINDOWS / parts ||
	       load.bytes >= memory_share(UPLOADER_MAX_BYTES, MEMORY_PARTS) / parts;
}

bool uploader_wants_backlog(const struct uploader *uploader)
{
	if (uploader->draining || uploader->failed_in_hurry || is_filled_to(uploader, 1) ||
	    (pacing_is_paused(&uploader->pacing) && uploader->jobs.len))
		return false;
	vec_for_each(job, &uploader->jobs)
		vec_for_each(request, &(*job)->requests)
			if (!(*request)->under_way && !(*request)->record.failures)
				return false;
	return true;
}

static void forget_job(struct uploader *uploader, size_t index)
{
	struct job **at = &uploader->jobs.items[index];

	job_free(*at);
	memmove(at, at + 1, (--uploader->jobs.len - index) * sizeof(void *));
}

static void make_room(struct uploader *uploader)
{
	for (size_t i = uploader->jobs.len; i-- > 0;) {
		const struct job *job = uploader->jobs.items[i];

		if (!job->nr_under_way && !job->has_progress)
			forget_job(uploader, i);
	}
	/* Half, so that windows with a profile that never passes leave room for the backlog. */
	for (size_t i = uploader->jobs.len; i-- > 0 && is_filled_to(uploader, 2);)
		if (!uploader->jobs.items[i]->nr_under_way)
			forget_job(uploader, i);
}

static int compare_jobs(const void *a, const void *b)
{
	return COMPARE((*(struct job *const *)b)->id, (*(struct job *const *)a)->id);
}

void uploader_add(struct uploader *uploader, uint64_t id, const struct window *window, bool fresh)
{
	if (fresh && !uploader->hurried)
		make_room(uploader);

	struct job *job =
		job_new(id, window, uploader->protocol, pacing_new_record(&uploader->pacing));

	job->fresh = fresh;
	vec_push(&uploader->jobs, job);
	vec_sort(&uploader->jobs, compare_jobs);
}

void uploader_drain(struct uploader *uploader)
{
	uploader->draining = true;
}

void uploader_take_over(struct uploader *uploader, struct uploader *old)
{
	if (old->protocol == uploader->protocol) {
		vec_for_each(job, &old->jobs) {
			vec_for_each(request, &(*job)->requests) {
				(*request)->under_way = false;
				(*request)->record = pacing_new_record(&uploader->pacing);
			}
			(*job)->nr_under_way = 0;
			vec_push(&uploader->jobs, *job);
		}
		old->jobs.len = 0;
		vec_sort(&uploader->jobs, compare_jobs);
	}
	uploader_free(old);
}

void uploader_hurry(struct uploader *uploader)
{
	struct pacing *pacing = &uploader->pacing;

	uploader->hurried = true;
	/* With twice the room, the last window does not queue behind requests that hang. */
	pacing_init(pacing, 2 * pacing->max_active, pacing->random);
	vec_for_each(job, &uploader->jobs)
		vec_for_each(request, &(*job)->requests)
			(*request)->record.next_try_ns = 0;
}

/* When the pacing lets a request of the job at @index start. */
static uint64_t job_may_start_ns(const struct uploader *uploader, size_t index)
{
	const struct job *job = uploader->jobs.items[index];

	if (uploader->draining || job->too_old)
		return NEVER;
	return pacing_next_start_ns(&uploader->pacing, http_active(uploader->http),
				    job->fresh && index == 0);
}

static uint64_t request_due_ns(const struct job_request *request)
{
	return request->under_way ? NEVER : request->record.next_try_ns;
}

/* When there is next something to do, other than waiting for replies. */
static uint64_t next_due_ns(const struct uploader *uploader)
{
	uint64_t due_ns = NEVER;

	for (size_t i = 0; i < uploader->jobs.len; i++) {
		const struct job *job = uploader->jobs.items[i];
		uint64_t start_ns = job_may_start_ns(uploader, i);

		if (!job->requests.len)
			return 0;
		for (size_t j = 0; j < job->requests.len && start_ns < due_ns; j++)
			due_ns = MIN(due_ns, MAX(start_ns, request_due_ns(job->requests.items[j])));
	}
	return due_ns;
}

bool uploader_is_busy(const struct uploader *uploader)
{
	return http_active(uploader->http) || next_due_ns(uploader) != NEVER;
}

static void start_due_requests(struct uploader *uploader, size_t index, uint64_t now_ns)
{
	struct job *job = uploader->jobs.items[index];
	/* Probes take turns, or one poisoned profile could make the server seem down for good. */
	size_t first = uploader->pacing.nr_probes;

	for (size_t i = 0; i < job->requests.len && job_may_start_ns(uploader, index) <= now_ns;
	     i++) {
		struct job_request *request = job->requests.items[(first + i) % job->requests.len];

		if (request_due_ns(request) > now_ns)
			continue;
		request->under_way = true;
		job->nr_under_way++;
		pacing_started(&uploader->pacing, now_ns);
		http_send(uploader->http, &request->wire.http, request);
	}
}

static enum uploader_outcome plan_retry(struct uploader *uploader, const struct http_reply *reply,
					enum pacing_failure failure)
{
	struct job_request *request = reply->tag;

	if (uploader->hurried) {
		uploader->failed_in_hurry = true;
		request->record.failures++;
		request->record.next_try_ns = NEVER;
	} else if (!pacing_failed(&uploader->pacing, &request->record, failure,
				  reply->retry_after_ns, clock_mono_ns())) {
		job_settle(request);
		return UPLOADER_REFUSED;
	}
	request->job->has_progress |= request->record.strikes > 0;
	return failure == PACING_MISDIRECTED ? UPLOADER_NEEDS_FIXING : UPLOADER_WILL_RETRY;
}

static enum uploader_outcome act_on(struct uploader *uploader, const struct http_reply *reply)
{
	enum protocol_verdict verdict = protocol_judge(uploader->protocol, reply);
	struct job_request *request = reply->tag;

	switch (verdict) {
	case PROTOCOL_NEEDS_CREDENTIALS:
	case PROTOCOL_MISDIRECTED:
		return plan_retry(uploader, reply, PACING_MISDIRECTED);
	case PROTOCOL_FAILED:
		return plan_retry(uploader, reply, PACING_FAILED);
	case PROTOCOL_THROTTLED:
		return plan_retry(uploader, reply, PACING_THROTTLED);
	case PROTOCOL_UNAVAILABLE:
		return plan_retry(uploader, reply, PACING_UNAVAILABLE);
	case PROTOCOL_ACCEPTED:
	case PROTOCOL_REFUSED:
	case PROTOCOL_TOO_LARGE:
	case PROTOCOL_TOO_OLD:
		break;
	}
	pacing_answered(&uploader->pacing, verdict == PROTOCOL_ACCEPTED);
	if (verdict == PROTOCOL_TOO_LARGE &&
	    job_split(request, uploader->protocol, pacing_new_record(&uploader->pacing)))
		return UPLOADER_SPLIT;
	request->job->too_old |= verdict == PROTOCOL_TOO_OLD;
	job_settle(request);
	return verdict == PROTOCOL_ACCEPTED ? UPLOADER_ACCEPTED : UPLOADER_REFUSED;
}

static void handle_reply(struct uploader *uploader, const struct http_reply *reply)
{
	struct job_request *request = reply->tag;
	struct error err;

	request->under_way = false;
	request->job->nr_under_way--;

	enum uploader_outcome outcome = act_on(uploader, reply);

	if (outcome != UPLOADER_ACCEPTED)
		protocol_explain(uploader->protocol, uploader->shown_url, reply, &err);
	uploader->hooks.tried(uploader->hooks.ctx, outcome,
			      outcome == UPLOADER_ACCEPTED ? NULL : &err);
}

/* Returns whether any window finished. */
static bool retire_jobs(struct uploader *uploader)
{
	size_t before = uploader->jobs.len;

	for (size_t i = before; i-- > 0;) {
		struct job *job = uploader->jobs.items[i];

		job->too_old |= job->requests.len && uploader_is_too_old(uploader, job->time_ns);
		if (job->nr_under_way || (job->requests.len && !job->too_old))
			continue;
		uploader->hooks.finished(uploader->hooks.ctx, job->id, job->too_old);
		forget_job(uploader, i);
	}
	return uploader->jobs.len < before;
}

static int timeout_ms(uint64_t until_ns, uint64_t now_ns)
{
	if (until_ns == NEVER)
		return -1;
	return until_ns <= now_ns ? 0 : (int)MIN((until_ns - now_ns) / NS_PER_MS + 1, INT_MAX);
}

void uploader_run(struct uploader *uploader, int wake_fd, uint64_t deadline_ns)
{
	uint64_t now_ns = clock_mono_ns();
	struct http_reply reply;

	if (retire_jobs(uploader))
		return;
	for (size_t i = 0; i < uploader->jobs.len; i++)
		start_due_requests(uploader, i, now_ns);
	http_wait(uploader->http, wake_fd,
		  timeout_ms(MIN(deadline_ns, next_due_ns(uploader)), now_ns));
	while (http_take_reply(uploader->http, &reply))
		handle_reply(uploader, &reply);
	retire_jobs(uploader);
}
