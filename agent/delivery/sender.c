#include "agent/delivery/sender.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/url.h"
#include "uploader/uploader.h"

/* Someone is waiting, so a server that is down is reported within seconds. */
#define MAX_FAILURES_IN_A_ROW 5
/* Requests that were sent together fail together, and count as one failure. */
#define SAME_FAILURE_NS (200 * NS_PER_MS)

/* Of one window. */
struct progress {
	bool finished, too_old, hopeless;
	unsigned int failures_in_a_row;
	uint64_t failed_ns;
	struct error failure; /* the latest, or the first that is for good */
	bool refused;
};

struct sender {
	struct uploader *uploader;
	char *shown_url;
	struct progress progress;
	struct sender_tally tally;
};

static void on_tried(void *ctx, enum uploader_outcome outcome, const struct error *err)
{
	struct sender *sender = ctx;
	struct progress *progress = &sender->progress;

	sender->tally.accepted += outcome == UPLOADER_ACCEPTED;
	sender->tally.refused += outcome == UPLOADER_REFUSED;
	if (outcome == UPLOADER_ACCEPTED || outcome == UPLOADER_SPLIT) {
		progress->failures_in_a_row = 0;
		return;
	}
	if (!progress->refused)
		progress->failure = *err;
	progress->refused |= outcome == UPLOADER_REFUSED;
	if (clock_mono_ns() - progress->failed_ns >= SAME_FAILURE_NS) {
		progress->failures_in_a_row++;
		progress->failed_ns = clock_mono_ns();
	}
	progress->hopeless |= outcome == UPLOADER_NEEDS_FIXING ||
			      progress->failures_in_a_row >= MAX_FAILURES_IN_A_ROW;
}

static void on_finished(void *ctx, uint64_t id, bool too_old)
{
	struct sender *sender = ctx;

	sender->progress.finished = true;
	sender->progress.too_old = too_old;
}

int sender_new(const struct delivery_options *options, struct sender **out, struct error *err)
{
	AUTO(sender) struct sender *sender = xcalloc(1, sizeof(*sender));
	const struct uploader_hooks hooks = { on_tried, on_finished, sender };
	const struct uploader_options server = delivery_uploader_options(options);

	sender->shown_url = url_redact(options->url);
	if (uploader_new(&server, &hooks, &sender->uploader, err) < 0)
		return error_code(err);
	*out = TAKE(sender);
	return 0;
}

void sender_free(struct sender *sender)
{
	if (!sender)
		return;
	uploader_free(sender->uploader);
	free(sender->shown_url);
	free(sender);
}

int sender_send(struct sender *sender, const struct stored_window *window, unsigned int timeout_ms,
		struct error *err)
{
	uint64_t deadline_ns = clock_mono_ns() + timeout_ms * NS_PER_MS;
	struct progress *progress = &sender->progress;

	if (uploader_is_too_old(sender->uploader, window->time_ns))
		return error_msg(err, -ESTALE, "it is too old for the server");
	*progress = (struct progress){};
	uploader_add(sender->uploader, uploader_encode(sender->uploader, 0, window), true);
	while (!progress->finished && !progress->hopeless && clock_mono_ns() < deadline_ns)
		uploader_run(sender->uploader, -1, deadline_ns);
	sender->tally.is_stuck = !progress->finished;
	if (progress->finished && !progress->refused)
		return 0;
	if (!progress->failure.code)
		return error_msg(
			err, -ETIMEDOUT,
			"push to %s: no answer in %g s; check --url, and that the server is up",
			sender->shown_url, timeout_ms / 1000.0);
	*err = progress->failure;
	if (progress->too_old)
		err->code = -ESTALE;
	return error_code(err);
}

struct sender_tally sender_get_tally(const struct sender *sender)
{
	return sender->tally;
}

int delivery_push(const struct delivery_options *options, struct profile *const *profiles,
		  size_t count, unsigned int timeout_ms, struct error *err)
{
	AUTO(sender) struct sender *sender = NULL;
	AUTO(stored_window) struct stored_window window = {};

	if (sender_new(options, &sender, err) < 0)
		return error_code(err);
	labels_set_all(&window.labels, options->labels);
	stored_window_add_profiles(&window, profiles, count);

	int code = sender_send(sender, &window, timeout_ms, err);

	window.profiles.len = 0; /* they were only borrowed */
	return code;
}
