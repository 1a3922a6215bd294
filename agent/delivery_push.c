/* Sending one window while the caller waits. */
#include "agent/delivery.h"

#include "base/clock.h"
#include "base/url.h"
#include "uploader/uploader.h"

/* Someone is waiting, so a server that is down is reported within seconds. */
#define MAX_FAILURES_IN_A_ROW 5
/* Requests that were sent together fail together, and count as one failure. */
#define SAME_FAILURE_NS (200 * NS_PER_MS)

struct progress {
	bool finished, too_old, hopeless;
	unsigned int failures_in_a_row;
	uint64_t failed_ns;
	struct error failure; /* the latest, or the first that is for good */
	bool refused;
};

static void on_tried(void *ctx, enum uploader_outcome outcome, const struct error *err)
{
	struct progress *progress = ctx;

	if (err && outcome != UPLOADER_SPLIT && !progress->refused)
		progress->failure = *err;
	progress->refused |= outcome == UPLOADER_REFUSED;
	if (outcome != UPLOADER_WILL_RETRY) {
		progress->failures_in_a_row = 0;
	} else if (clock_mono_ns() - progress->failed_ns >= SAME_FAILURE_NS) {
		progress->failures_in_a_row++;
		progress->failed_ns = clock_mono_ns();
	}
	progress->hopeless |= outcome == UPLOADER_NEEDS_FIXING ||
			      progress->failures_in_a_row >= MAX_FAILURES_IN_A_ROW;
}

static void on_finished(void *ctx, uint64_t id, bool too_old)
{
	struct progress *progress = ctx;

	progress->finished = true;
	progress->too_old = too_old;
}

static int conclude(const struct progress *progress, const char *url, unsigned int timeout_ms,
		    struct error *err)
{
	AUTO(free) char *shown = url_redact(url);

	if (progress->too_old)
		return error_msg(
			err, -ESTALE,
			"push to %s: servers refuse a profile that began over an hour ago; use the daemon for long runs",
			shown);
	if (progress->finished && !progress->refused)
		return 0;
	if (!progress->failure.code)
		return error_msg(
			err, -ETIMEDOUT,
			"push to %s: no answer in %g s; check --url, and that the server is up",
			shown, timeout_ms / 1000.0);
	*err = progress->failure;
	return error_code(err);
}

int delivery_push(const struct delivery_options *options, struct profile *const *profiles,
		  size_t count, unsigned int timeout_ms, struct error *err)
{
	uint64_t deadline_ns = clock_mono_ns() + timeout_ms * NS_PER_MS;
	struct progress progress = { 0 };
	const struct uploader_hooks hooks = { on_tried, on_finished, &progress };
	const struct uploader_options server = delivery_uploader_options(options);
	AUTO(uploader) struct uploader *uploader = NULL;
	struct window window = { 0 };

	if (uploader_new(&server, &hooks, &uploader, err) < 0)
		return error_code(err);
	labels_set_all(&window.labels, options->labels);
	window_add_profiles(&window, profiles, count);
	uploader_add(uploader, 0, &window, true);
	window.profiles.len = 0; /* they were only borrowed */
	window_fini(&window);
	while (!progress.finished && !progress.hopeless && clock_mono_ns() < deadline_ns)
		uploader_run(uploader, -1, deadline_ns);
	return conclude(&progress, options->url, timeout_ms, err);
}
