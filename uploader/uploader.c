#include "uploader/uploader.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/url.h"
#include "uploader/http.h"
#include "uploader/pyroscope.h"

#define MAX_WINDOWS 8
#define MAX_TRANSFERS 4
#define FIRST_BACKOFF_NS (500 * NS_PER_MS)
#define MAX_BACKOFF_NS (30 * NS_PER_SEC)
/* 429 and 500 can be for good, so a request gets only this many of them. */
#define MAX_STRIKES 10
#define NEVER UINT64_MAX

struct request {
	struct job *job;
	struct bytes body;    /* a retry sends the same bytes, which the server can then merge */
	uint64_t next_try_ns; /* NEVER while it is under way, and once it is settled */
	unsigned int strikes;
};

/* The requests of one window. */
struct job {
	uint64_t id, time_ns;
	size_t nr_unsettled, nr_under_way;
	size_t nr_requests;
	struct request requests[];
};

struct uploader {
	struct http *http;
	char *shown_url;
	struct uploader_hooks hooks;
	VEC(struct job *) jobs; /* by falling id */
	unsigned int nr_pauses; /* since the server last took a request */
	uint64_t paused_until_ns;
	bool hurried;
};

static char *endpoint_of(const char *url)
{
	size_t len = strlen(url);

	while (len && url[len - 1] == '/')
		len--;

	AUTO(free) char *base = xstrndup(url, len);

	return xasprintf("%s%s", base, text_ends_with(base, PYROSCOPE_PATH) ? "" : PYROSCOPE_PATH);
}

int uploader_new(const char *url, const struct uploader_hooks *hooks, struct uploader **out,
		 struct error *err)
{
	AUTO(uploader) struct uploader *uploader = xcalloc(1, sizeof(*uploader));
	AUTO(free) char *endpoint = endpoint_of(url);

	uploader->hooks = *hooks;
	uploader->shown_url = url_redact(url);
	if (http_new(endpoint, pyroscope_headers, &uploader->http, err) < 0)
		return error_code(err);
	*out = TAKE(uploader);
	return 0;
}

static void free_job(struct job *job)
{
	for (size_t i = 0; i < job->nr_requests; i++)
		vec_fini(&job->requests[i].body);
	free(job);
}

void uploader_free(struct uploader *uploader)
{
	if (!uploader)
		return;
	http_free(uploader->http);
	vec_for_each(job, &uploader->jobs)
		free_job(*job);
	vec_fini(&uploader->jobs);
	free(uploader->shown_url);
	free(uploader);
}

bool uploader_is_too_old(uint64_t time_ns)
{
	return time_ns + PYROSCOPE_MAX_AGE_NS < clock_unix_ns();
}

bool uploader_has_room(const struct uploader *uploader)
{
	return uploader->jobs.len < MAX_WINDOWS + (size_t)uploader->hurried;
}

bool uploader_has_window(const struct uploader *uploader, uint64_t id)
{
	vec_for_each(job, &uploader->jobs)
		if ((*job)->id == id)
			return true;
	return false;
}

static int compare_jobs(const void *a, const void *b)
{
	return COMPARE((*(struct job *const *)b)->id, (*(struct job *const *)a)->id);
}

void uploader_add(struct uploader *uploader, uint64_t id, const struct window *window)
{
	struct pyroscope_bodies bodies = { 0 };

	vec_for_each(profile, &window->profiles)
		pyroscope_encode(*profile, &window->labels, &bodies);

	struct job *job = xmalloc(sizeof(*job) + bodies.len * sizeof(*job->requests));

	*job = (struct job){ id, window->time_ns, .nr_unsettled = bodies.len,
			     .nr_requests = bodies.len };
	for (size_t i = 0; i < bodies.len; i++)
		job->requests[i] = (struct request){ job, bodies.items[i] };
	vec_fini(&bodies);
	vec_push(&uploader->jobs, job);
	vec_sort(&uploader->jobs, compare_jobs);
}

void uploader_hurry(struct uploader *uploader)
{
	uploader->hurried = true;
	uploader->paused_until_ns = 0;
	vec_for_each(job, &uploader->jobs)
		for (size_t i = 0; i < (*job)->nr_requests; i++)
			if ((*job)->requests[i].next_try_ns != NEVER)
				(*job)->requests[i].next_try_ns = 0;
}

/* When there is next something to do, other than waiting for replies. */
static uint64_t next_due_ns(const struct uploader *uploader)
{
	uint64_t due_ns = NEVER;

	vec_for_each(job, &uploader->jobs) {
		if (!(*job)->nr_unsettled)
			return 0;
		for (size_t i = 0; i < (*job)->nr_requests; i++)
			due_ns = MIN(due_ns, (*job)->requests[i].next_try_ns);
	}
	return MAX(due_ns, uploader->paused_until_ns);
}

bool uploader_is_busy(const struct uploader *uploader)
{
	return http_active(uploader->http) || next_due_ns(uploader) != NEVER;
}

static bool can_start_another(const struct uploader *uploader)
{
	/* In a hurry, the last window must not queue behind requests that hang. */
	if (uploader->hurried)
		return http_active(uploader->http) < (size_t)2 * MAX_TRANSFERS;
	/* One request is enough to find out whether the server is back. */
	return http_active(uploader->http) < (uploader->nr_pauses ? 1 : MAX_TRANSFERS);
}

static void start_due_requests(struct uploader *uploader, uint64_t now_ns)
{
	if (now_ns < uploader->paused_until_ns)
		return;
	vec_for_each(job, &uploader->jobs) {
		for (size_t i = 0; i < (*job)->nr_requests && can_start_another(uploader); i++) {
			struct request *request = &(*job)->requests[i];

			if (request->next_try_ns > now_ns)
				continue;
			request->next_try_ns = NEVER;
			(*job)->nr_under_way++;
			http_post(uploader->http, &request->body, request);
		}
	}
}

/* Between half and all of a doubling delay, so that hosts which failed together spread out. */
static uint64_t backoff_ns(unsigned int earlier_failures, uint64_t now_ns)
{
	uint64_t most_ns = MIN(FIRST_BACKOFF_NS << MIN(earlier_failures, 16), MAX_BACKOFF_NS);

	return most_ns - hash_u64(now_ns) % (most_ns / 2);
}

static enum uploader_outcome plan_retry(struct uploader *uploader, struct request *request,
					enum pyroscope_verdict verdict, uint64_t now_ns)
{
	bool is_strike = verdict == PYROSCOPE_FAILED || verdict == PYROSCOPE_THROTTLED;

	if (is_strike && ++request->strikes == MAX_STRIKES)
		return UPLOADER_REFUSED;
	if (!uploader->hurried) {
		request->next_try_ns =
			now_ns + (is_strike ? backoff_ns(request->strikes - 1, now_ns) : 0);
		if (verdict != PYROSCOPE_FAILED && now_ns >= uploader->paused_until_ns)
			uploader->paused_until_ns =
				now_ns + backoff_ns(uploader->nr_pauses++, now_ns);
	}
	return verdict == PYROSCOPE_MISDIRECTED ? UPLOADER_NEEDS_FIXING : UPLOADER_WILL_RETRY;
}

static void explain(const struct uploader *uploader, const struct http_reply *reply,
		    struct error *err)
{
	int len = (int)strcspn(reply->text, "\r\n");

	if (reply->status)
		error_format(err, -EPROTO, false, "push to %s: HTTP %ld%s%.*s", uploader->shown_url,
			     reply->status, len ? " " : "", len, reply->text);
	else
		error_format(err, -ECOMM, false, "push to %s: %s", uploader->shown_url,
			     reply->text);

	if (!reply->status)
		error_append(err, "check --url, and that the server is up");
	else if (reply->status == 401 || reply->status == 403)
		error_append(err, "check the user and password in --url");
	else if (reply->status / 100 == 3)
		error_append(err, "redirects are not followed, so give --url the final address");
	else if (pyroscope_judge(reply->status) == PYROSCOPE_MISDIRECTED)
		error_append(err, "check that --url is a Pyroscope server's base address");
}

static void handle_reply(struct uploader *uploader, const struct http_reply *reply, uint64_t now_ns)
{
	enum pyroscope_verdict verdict = pyroscope_judge(reply->status);
	enum uploader_outcome outcome =
		verdict == PYROSCOPE_ACCEPTED ? UPLOADER_ACCEPTED : UPLOADER_REFUSED;
	struct request *request = reply->tag;
	struct error err;

	if (verdict == PYROSCOPE_ACCEPTED || verdict == PYROSCOPE_REFUSED)
		uploader->nr_pauses = 0;
	else
		outcome = plan_retry(uploader, request, verdict, now_ns);
	request->job->nr_under_way--;
	if (outcome == UPLOADER_ACCEPTED || outcome == UPLOADER_REFUSED) {
		request->job->nr_unsettled--;
		vec_fini(&request->body);
	}
	if (outcome != UPLOADER_ACCEPTED)
		explain(uploader, reply, &err);
	uploader->hooks.tried(uploader->hooks.ctx, outcome,
			      outcome == UPLOADER_ACCEPTED ? NULL : &err);
}

/* Returns whether any window finished. */
static bool retire_jobs(struct uploader *uploader)
{
	size_t before = uploader->jobs.len, kept = 0;

	vec_for_each(at, &uploader->jobs) {
		struct job *job = *at;

		if (job->nr_under_way ||
		    (job->nr_unsettled && !uploader_is_too_old(job->time_ns))) {
			uploader->jobs.items[kept++] = job;
			continue;
		}
		uploader->hooks.finished(uploader->hooks.ctx, job->id, job->nr_unsettled);
		free_job(job);
	}
	uploader->jobs.len = kept;
	return kept < before;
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
	start_due_requests(uploader, now_ns);
	if (can_start_another(uploader))
		deadline_ns = MIN(deadline_ns, next_due_ns(uploader));
	http_wait(uploader->http, wake_fd, timeout_ms(deadline_ns, now_ns));
	while (http_take_reply(uploader->http, &reply))
		handle_reply(uploader, &reply, clock_mono_ns());
	retire_jobs(uploader);
}
