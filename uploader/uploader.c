#include "uploader/uploader.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/url.h"
#include "uploader/refusal.h"

#define NEVER UINT64_MAX

struct uploader {
	struct http *http;
	const struct protocol *protocol;
	char *shown_url;
	struct uploader_hooks hooks;
	struct pacing pacing;
	VEC(struct upload *) uploads; /* by falling id */
	uint64_t oldest_ns; /* the server has said that it takes nothing from before this */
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
	vec_for_each(upload, &uploader->uploads)
		upload_free(*upload);
	vec_fini(&uploader->uploads);
	free(uploader->shown_url);
	free(uploader);
}

bool uploader_is_too_old(const struct uploader *uploader, uint64_t time_ns)
{
	return time_ns < uploader->oldest_ns;
}

bool uploader_has_window(const struct uploader *uploader, uint64_t id)
{
	vec_for_each(upload, &uploader->uploads)
		if ((*upload)->id == id)
			return true;
	return false;
}

struct uploader_load uploader_get_load(const struct uploader *uploader)
{
	struct uploader_load load = { .windows = uploader->uploads.len };

	vec_for_each(upload, &uploader->uploads) {
		load.bytes += (*upload)->bytes;
		load.requests += (*upload)->requests.len;
		load.under_way += (*upload)->nr_under_way;
	}
	return load;
}

/* Whether it holds 1/@parts of its limits or more. */
static bool is_filled_to(const struct uploader *uploader, unsigned int parts)
{
	struct uploader_load load = uploader_get_load(uploader);

	return load.windows >= UPLOADER_MAX_WINDOWS / parts ||
	       load.bytes >= memory_share(UPLOADER_MAX_BYTES, SHARE_UPLOADS) / parts;
}

bool uploader_wants_backlog(const struct uploader *uploader)
{
	if (uploader->draining || uploader->failed_in_hurry || is_filled_to(uploader, 1) ||
	    (pacing_is_paused(&uploader->pacing) && uploader->uploads.len))
		return false;
	vec_for_each(upload, &uploader->uploads)
		vec_for_each(request, &(*upload)->requests)
			if (!(*request)->under_way && !(*request)->record.failures &&
			    !(*request)->held_for)
				return false;
	return true;
}

static void forget_upload(struct uploader *uploader, size_t index)
{
	struct upload **at = &uploader->uploads.items[index];

	upload_free(*at);
	memmove(at, at + 1, (--uploader->uploads.len - index) * sizeof(void *));
}

static void make_room(struct uploader *uploader)
{
	for (size_t i = uploader->uploads.len; i-- > 0;) {
		const struct upload *upload = uploader->uploads.items[i];

		if (!upload->nr_under_way && !upload->has_progress)
			forget_upload(uploader, i);
	}
	/* Half, so that windows with a profile that never passes leave room for the backlog. */
	for (size_t i = uploader->uploads.len; i-- > 0 && is_filled_to(uploader, 2);)
		if (!uploader->uploads.items[i]->nr_under_way)
			forget_upload(uploader, i);
}

static int compare_uploads(const void *a, const void *b)
{
	return COMPARE((*(struct upload *const *)b)->id, (*(struct upload *const *)a)->id);
}

struct upload *uploader_encode(struct uploader *uploader, uint64_t id,
			       const struct stored_window *window)
{
	return upload_new(id, window, uploader->protocol, pacing_new_record(&uploader->pacing));
}

bool uploader_can_send(const struct uploader *uploader, const struct upload *upload)
{
	return upload->protocol == uploader->protocol;
}

void uploader_add(struct uploader *uploader, struct upload *upload, bool fresh)
{
	if (fresh && !uploader->hurried)
		make_room(uploader);
	vec_for_each(request, &upload->requests)
		(*request)->record = pacing_new_record(&uploader->pacing);
	upload->fresh = fresh;
	vec_push(&uploader->uploads, upload);
	vec_sort(&uploader->uploads, compare_uploads);
}

void uploader_drain(struct uploader *uploader)
{
	uploader->draining = true;
}

void uploader_take_over(struct uploader *uploader, struct uploader *old)
{
	if (old->protocol == uploader->protocol) {
		vec_for_each(upload, &old->uploads) {
			vec_for_each(request, &(*upload)->requests) {
				free(TAKE((*request)->held_for));
				(*request)->under_way = (*request)->was_refused = false;
				(*request)->record = pacing_new_record(&uploader->pacing);
			}
			(*upload)->nr_under_way = (*upload)->nr_held = (*upload)->nr_accepted = 0;
			vec_push(&uploader->uploads, *upload);
		}
		old->uploads.len = 0;
		vec_sort(&uploader->uploads, compare_uploads);
	}
	uploader_free(old);
}

void uploader_hurry(struct uploader *uploader)
{
	struct pacing *pacing = &uploader->pacing;
	struct pacing_tally tally = pacing->tally;

	uploader->hurried = true;
	/* With twice the room, the last window does not queue behind requests that hang. */
	pacing_init(pacing, 2 * pacing->max_active, pacing->random);
	pacing->tally = tally;
	vec_for_each(upload, &uploader->uploads)
		vec_for_each(request, &(*upload)->requests)
			(*request)->record.next_try_ns = 0;
}

/* When the pacing lets a request of the upload at @index start. */
static uint64_t job_may_start_ns(const struct uploader *uploader, size_t index)
{
	const struct upload *upload = uploader->uploads.items[index];

	if (uploader->draining || upload->too_old)
		return NEVER;
	return pacing_next_start_ns(&uploader->pacing, http_active(uploader->http),
				    upload->fresh && index == 0);
}

static uint64_t request_due_ns(const struct upload_request *request)
{
	return request->under_way || request->held_for ? NEVER : request->record.next_try_ns;
}

/* When there is next something to do, other than waiting for replies. */
static uint64_t next_due_ns(const struct uploader *uploader)
{
	uint64_t due_ns = NEVER;

	for (size_t i = 0; i < uploader->uploads.len; i++) {
		const struct upload *upload = uploader->uploads.items[i];
		uint64_t start_ns = job_may_start_ns(uploader, i);

		if (!upload->requests.len)
			return 0;
		for (size_t j = 0; j < upload->requests.len && start_ns < due_ns; j++)
			due_ns = MIN(due_ns,
				     MAX(start_ns, request_due_ns(upload->requests.items[j])));
	}
	return due_ns;
}

bool uploader_is_busy(const struct uploader *uploader)
{
	return http_active(uploader->http) || next_due_ns(uploader) != NEVER;
}

static void start_request(struct uploader *uploader, struct upload_request *request)
{
	request->under_way = true;
	request->accepted_at_start = uploader->pacing.tally.accepted;
	request->upload->nr_under_way++;
	http_send(uploader->http, &request->wire.http, request);
}

static void start_due_requests(struct uploader *uploader, size_t index, uint64_t now_ns)
{
	struct upload *upload = uploader->uploads.items[index];
	/* Probes take turns, or one poisoned profile could make the server seem down for good. */
	size_t first = uploader->pacing.nr_probes;

	for (size_t i = 0; i < upload->requests.len && job_may_start_ns(uploader, index) <= now_ns;
	     i++) {
		struct upload_request *request =
			upload->requests.items[(first + i) % upload->requests.len];

		if (request_due_ns(request) > now_ns)
			continue;
		pacing_started(&uploader->pacing, now_ns);
		start_request(uploader, request);
	}
}

static enum uploader_outcome plan_retry(struct uploader *uploader, struct upload_request *request,
					enum pacing_failure failure, uint64_t retry_after_ns)
{
	if (uploader->hurried) {
		uploader->failed_in_hurry = true;
		request->record.failures++;
		request->record.next_try_ns = NEVER;
	} else if (!pacing_failed(&uploader->pacing, &request->record, failure, retry_after_ns,
				  clock_mono_ns())) {
		upload_settle(request);
		return UPLOADER_REFUSED;
	}
	request->upload->has_progress |= request->record.strikes > 0;
	return failure == PACING_MISDIRECTED ? UPLOADER_NEEDS_FIXING : UPLOADER_WILL_RETRY;
}

static void report(struct uploader *uploader, enum uploader_outcome outcome,
		   const struct error *err)
{
	uploader->hooks.tried(uploader->hooks.ctx, outcome, err);
}

static void conclude(struct uploader *uploader, struct upload_request *request,
		     const struct error *refusal)
{
	pacing_answered(&uploader->pacing, !refusal);
	request->upload->nr_accepted += !refusal;
	upload_settle(request);
	report(uploader, refusal ? UPLOADER_REFUSED : UPLOADER_ACCEPTED, refusal);
}

static void keep_refused(struct uploader *uploader, struct upload_request *request,
			 struct error *err)
{
	error_append(
		err,
		"if every profile gets this, check --url, --protocol and any gateway's limits");
	report(uploader, plan_retry(uploader, request, PACING_MISDIRECTED, 0), err);
}

static void handle_refusal(struct uploader *uploader, struct upload_request *request,
			   struct error *err)
{
	if (refusal_is_confirmed(request, &uploader->pacing))
		conclude(uploader, request, err);
	else if (pacing_is_paused(&uploader->pacing))
		keep_refused(uploader, request, err);
	else
		refusal_hold(request, err->text);
}

static void judge_held(struct uploader *uploader, struct upload *upload)
{
	bool is_blanket = refusal_is_blanket(upload);

	/*
	 * A fresh window may be forgotten, and so come back whole however it was split. One from
	 * the backlog stays, or a refusal that is its own would never be confirmed.
	 */
	upload->has_progress |= !upload->fresh;
	for (size_t i = upload->requests.len; i-- > 0;) {
		struct upload_request *request = upload->requests.items[i];
		struct error err;

		refusal_release(request, &err);
		if (is_blanket)
			keep_refused(uploader, request, &err);
		else
			conclude(uploader, request, &err);
	}
}

static void handle_too_large(struct uploader *uploader, struct upload_request *request,
			     struct error *err)
{
	struct upload *upload = request->upload;

	if (!upload_split(request, uploader->protocol, pacing_new_record(&uploader->pacing))) {
		handle_refusal(uploader, request, err);
		return;
	}
	/* A probe follows one half down, to learn in few requests whether any size passes. */
	if (pacing_is_paused(&uploader->pacing) && !uploader->draining)
		start_request(uploader, upload->requests.items[upload->requests.len - 1]);
	report(uploader, UPLOADER_SPLIT, err);
}

static void handle_too_old(struct uploader *uploader, const struct http_reply *reply,
			   const struct error *err)
{
	struct upload_request *request = reply->tag;
	uint64_t by_ns = protocol_too_old_by_ns(reply);

	if (by_ns)
		uploader->oldest_ns = MAX(uploader->oldest_ns, request->upload->time_ns + by_ns);
	request->upload->too_old = true;
	conclude(uploader, request, err);
}

/* This one is lost, but sending pauses as for any failure, so that an outage costs few others. */
static void handle_not_again(struct uploader *uploader, const struct http_reply *reply,
			     const struct error *err)
{
	struct upload_request *request = reply->tag;

	plan_retry(uploader, request, PACING_UNAVAILABLE, reply->retry_after_ns);
	upload_settle(request);
	report(uploader, UPLOADER_REFUSED, err);
}

static void handle_reply(struct uploader *uploader, const struct http_reply *reply)
{
	static const enum pacing_failure failures[] = {
		[PROTOCOL_NEEDS_CREDENTIALS] = PACING_MISDIRECTED,
		[PROTOCOL_MISDIRECTED] = PACING_MISDIRECTED,
		[PROTOCOL_FAILED] = PACING_FAILED,
		[PROTOCOL_THROTTLED] = PACING_THROTTLED,
		[PROTOCOL_UNAVAILABLE] = PACING_UNAVAILABLE,
	};
	enum protocol_verdict verdict = protocol_judge(uploader->protocol, reply);
	struct upload_request *request = reply->tag;
	struct error err;

	request->under_way = false;
	request->upload->nr_under_way--;
	if (verdict == PROTOCOL_ACCEPTED) {
		conclude(uploader, request, NULL);
		return;
	}
	protocol_explain(uploader->protocol, uploader->shown_url, reply, &err);
	if (verdict == PROTOCOL_REFUSED)
		handle_refusal(uploader, request, &err);
	else if (verdict == PROTOCOL_TOO_LARGE)
		handle_too_large(uploader, request, &err);
	else if (verdict == PROTOCOL_TOO_OLD)
		handle_too_old(uploader, reply, &err);
	else if (verdict == PROTOCOL_NOT_AGAIN)
		handle_not_again(uploader, reply, &err);
	else
		report(uploader,
		       plan_retry(uploader, request, failures[verdict], reply->retry_after_ns),
		       &err);
}

/* Returns whether any window finished. */
static bool retire_uploads(struct uploader *uploader)
{
	size_t before = uploader->uploads.len;

	for (size_t i = before; i-- > 0;) {
		struct upload *upload = uploader->uploads.items[i];

		if (upload->nr_held && upload->nr_held == upload->requests.len && !upload->too_old)
			judge_held(uploader, upload);
		if (upload->nr_under_way || (upload->requests.len && !upload->too_old))
			continue;
		uploader->hooks.finished(uploader->hooks.ctx, upload->id, upload->too_old);
		forget_upload(uploader, i);
	}
	return uploader->uploads.len < before;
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

	if (retire_uploads(uploader))
		return;
	for (size_t i = 0; i < uploader->uploads.len; i++)
		start_due_requests(uploader, i, now_ns);
	http_wait(uploader->http, wake_fd,
		  timeout_ms(MIN(deadline_ns, next_due_ns(uploader)), now_ns));
	while (http_take_reply(uploader->http, &reply))
		handle_reply(uploader, &reply);
	retire_uploads(uploader);
}
