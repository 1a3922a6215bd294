#include "agent/delivery.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "store/store.h"
#include "uploader/uploader.h"

#define MAX_QUEUED 8
#define REMINDER_NS (60 * NS_PER_SEC)
/* The thread stops this long before the deadline, to leave time for cleaning up. */
#define STOP_MARGIN_NS (100 * NS_PER_MS)
#define NO_DEADLINE UINT64_MAX

struct delivery {
	pthread_t thread;
	int wake_fd;
	struct labels labels; /* constant */

	/* The thread's alone. */
	struct store *store;
	struct uploader *uploader; /* NULL without a URL */
	uint64_t warned_ns;	   /* when the present outage was last logged, or 0 */

	pthread_mutex_t lock; /* for the rest; never held across I/O */
	struct window queue[MAX_QUEUED];
	size_t nr_queued;
	uint64_t deadline_ns;
	struct delivery_stats stats;
	struct store_stats store_stats;
};

static void bump(struct delivery *d, uint64_t *counter)
{
	pthread_mutex_lock(&d->lock);
	++*counter;
	pthread_mutex_unlock(&d->lock);
}

static void publish_store_stats(struct delivery *d)
{
	pthread_mutex_lock(&d->lock);
	d->store_stats = store_get_stats(d->store);
	pthread_mutex_unlock(&d->lock);
}

static void on_tried(void *ctx, enum uploader_outcome outcome, const struct error *err)
{
	struct delivery *d = ctx;

	if (outcome == UPLOADER_ACCEPTED) {
		bump(d, &d->stats.profiles_accepted);
		if (d->warned_ns)
			log_info("the server is taking profiles again");
		d->warned_ns = 0;
	} else if (outcome == UPLOADER_REFUSED) {
		bump(d, &d->stats.profiles_refused);
		log_warn("a profile was refused and will not be sent again: %s", err->text);
	} else {
		bump(d, &d->stats.retries);
		if (d->warned_ns && clock_mono_ns() - d->warned_ns < REMINDER_NS)
			return;
		d->warned_ns = clock_mono_ns();
		log_warn("keeping profiles to try again: %s", err->text);
	}
}

static void settle(struct delivery *d, uint64_t id, uint64_t *counter)
{
	struct error err;

	if (store_settle(d->store, id, &err) < 0)
		log_warn("%s; a restart may send this window again", err.text);
	publish_store_stats(d);
	bump(d, counter);
}

static void on_finished(void *ctx, uint64_t id, bool too_old)
{
	struct delivery *d = ctx;

	if (too_old)
		log_warn("window %" PRIu64 " is now too old for the server; it stays in the store",
			 id);
	settle(d, id, too_old ? &d->stats.windows_given_up : &d->stats.windows_sent);
}

/* The caller holds the lock, and the queue is not empty. */
static struct window dequeue(struct delivery *d)
{
	struct window oldest = d->queue[0];

	memmove(d->queue, d->queue + 1, --d->nr_queued * sizeof(*d->queue));
	return oldest;
}

/* Returns the deadline as it was once the queue was empty, so the last window is never missed. */
static uint64_t store_queued(struct delivery *d)
{
	for (;;) {
		AUTO(window) struct window window = { 0 };
		struct error err;

		pthread_mutex_lock(&d->lock);
		uint64_t deadline_ns = d->deadline_ns;

		if (d->nr_queued)
			window = dequeue(d);
		pthread_mutex_unlock(&d->lock);
		if (!window.profiles.len)
			return deadline_ns;

		int code = store_append(d->store, &window, d->uploader, &err);

		if (code < 0)
			log_error("%s; free some space there, or choose another --state-dir",
				  err.text);
		publish_store_stats(d);
		bump(d, code < 0 ? &d->stats.windows_dropped : &d->stats.windows_stored);
	}
}

static void start_sending(struct delivery *d, struct store_entry entry)
{
	AUTO(window) struct window window = { 0 };
	struct error err;

	if (uploader_is_too_old(entry.time_ns)) {
		on_finished(d, entry.id, true);
	} else if (store_load(d->store, entry.id, &window, &err) < 0) {
		log_warn("a stored window cannot be sent: %s", err.text);
		settle(d, entry.id, &d->stats.windows_given_up);
	} else {
		uploader_add(d->uploader, entry.id, &window);
	}
}

/* Newest first. Settling an entry can remove it, which moves only those that we have passed. */
static void feed_uploader(struct delivery *d)
{
	uint64_t nr_unsent = store_get_stats(d->store).unsent;

	for (size_t i = store_count(d->store);
	     i-- > 0 && nr_unsent && uploader_has_room(d->uploader);) {
		struct store_entry entry = store_entry(d->store, i);

		nr_unsent -= entry.unsent;
		if (entry.unsent && !uploader_has_window(d->uploader, entry.id))
			start_sending(d, entry);
	}
}

static void send_until(struct delivery *d, uint64_t deadline_ns)
{
	uploader_hurry(d->uploader);
	for (feed_uploader(d); uploader_is_busy(d->uploader) && clock_mono_ns() < deadline_ns;
	     feed_uploader(d))
		uploader_run(d->uploader, -1, deadline_ns);
}

static void *run(void *ctx)
{
	struct delivery *d = ctx;
	uint64_t deadline_ns;
	eventfd_t wakes;

	while ((deadline_ns = store_queued(d)) == NO_DEADLINE) {
		if (d->uploader) {
			feed_uploader(d);
			uploader_run(d->uploader, d->wake_fd, NO_DEADLINE);
		} else {
			poll(&(struct pollfd){ .fd = d->wake_fd, .events = POLLIN }, 1, -1);
		}
		eventfd_read(d->wake_fd, &wakes);
	}
	if (d->uploader)
		send_until(d, deadline_ns);
	/* Here, where the deadline covers it: libcurl may wait for a name lookup. */
	uploader_free(TAKE(d->uploader));
	return NULL;
}

/* Only while the thread is not running. */
static void delivery_free(struct delivery *d)
{
	if (!d)
		return;
	uploader_free(d->uploader);
	store_free(d->store);
	labels_fini(&d->labels);
	cleanup_fd(&d->wake_fd);
	free(d);
}
DEFINE_AUTO(delivery)

static int start_thread(struct delivery *d, struct error *err)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int code = pthread_create(&d->thread, NULL, run, d);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (code)
		return error_set(err, -code, "start the delivery thread");
	pthread_setname_np(d->thread, "smolder-deliver");
	return 0;
}

int delivery_start(const struct delivery_options *options, struct delivery **out, struct error *err)
{
	AUTO(delivery) struct delivery *d = xmalloc(sizeof(*d));
	const struct store_limits limits = { options->store_bytes, options->store_age_ns };
	const struct uploader_hooks hooks = { on_tried, on_finished, d };

	*d = (struct delivery){ .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				.lock = PTHREAD_MUTEX_INITIALIZER,
				.deadline_ns = NO_DEADLINE };
	if (d->wake_fd < 0)
		return error_set(err, -errno, "create an eventfd");
	labels_set_all(&d->labels, options->labels);
	if (store_open(options->state_dir, limits, &d->store, err) < 0)
		return error_remedy(err, "%s",
				    err->code == -EBUSY ?
					    "stop it, or choose another --state-dir" :
					    "choose a writable directory with --state-dir");
	publish_store_stats(d);
	if (options->url && uploader_new(options->url, &hooks, &d->uploader, err) < 0)
		return error_code(err);
	if (start_thread(d, err) < 0)
		return error_code(err);
	*out = TAKE(d);
	return 0;
}

void delivery_submit(struct delivery *d, struct profile *const *profiles, size_t count)
{
	AUTO(window) struct window dropped = { 0 };
	struct window window = { 0 };

	window_add_profiles(&window, profiles, count);
	if (!window.profiles.len)
		return;
	labels_set_all(&window.labels, &d->labels);
	pthread_mutex_lock(&d->lock);
	if (d->nr_queued == MAX_QUEUED) {
		dropped = dequeue(d);
		d->stats.windows_dropped++;
	}
	d->queue[d->nr_queued++] = window;
	pthread_mutex_unlock(&d->lock);
	eventfd_write(d->wake_fd, 1);
	if (dropped.profiles.len)
		log_warn("dropped a window, because the state directory's disk is not keeping up");
}

struct delivery_stats delivery_get_stats(struct delivery *d)
{
	pthread_mutex_lock(&d->lock);
	struct delivery_stats stats = d->stats;

	stats.windows_unsent = d->store_stats.unsent;
	stats.windows_given_up += d->store_stats.evicted_unsent;
	pthread_mutex_unlock(&d->lock);
	return stats;
}

void delivery_stop(struct delivery *d, unsigned int timeout_ms, struct delivery_stats *stats)
{
	if (stats)
		*stats = (struct delivery_stats){ 0 };
	if (!d)
		return;

	uint64_t timeout_ns = timeout_ms * NS_PER_MS, deadline_ns = clock_mono_ns() + timeout_ns;
	const struct timespec deadline = timespec_from_ns(deadline_ns);

	pthread_mutex_lock(&d->lock);
	d->deadline_ns = deadline_ns - MIN(STOP_MARGIN_NS, timeout_ns / 2);
	pthread_mutex_unlock(&d->lock);
	eventfd_write(d->wake_fd, 1);

	bool ended = pthread_clockjoin_np(d->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0;

	if (stats)
		*stats = delivery_get_stats(d);
	if (ended) {
		delivery_free(d);
		return;
	}
	/* It is stuck in a system call and still uses @d, so both are left for exit to clear. */
	pthread_detach(d->thread);
	log_warn("gave up waiting for the disk or for a name lookup");
}
