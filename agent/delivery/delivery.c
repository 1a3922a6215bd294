#include "agent/delivery/delivery.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "agent/delivery/outbox.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/health.h"
#include "base/log.h"
#include "base/thread.h"
#include "store/coarsen.h"
#include "store/incident_log.h"

#define MAX_QUEUED 8
#define MAX_QUEUED_INCIDENTS 512
#define PRUNE_NS (600 * NS_PER_SEC)
#define REMINDER_NS (60 * NS_PER_SEC)
/* The thread stops this long before the deadline, to leave time for cleaning up. */
#define STOP_MARGIN_NS (100 * NS_PER_MS)
/* How long new settings wait for the replies to requests that were sent under the old ones. */
#define DRAIN_NS (2 * NS_PER_SEC)
#define NO_DEADLINE UINT64_MAX

/* Settings on their way to the thread. */
struct change {
	struct uploader *uploader; /* NULL without a URL */
	struct store_limits limits;
	struct outbox_pace pace;
};

struct delivery {
	pthread_t thread;
	int wake_fd;
	struct labels labels; /* the submitting thread's alone */

	/* The thread's alone. */
	struct outbox outbox;
	char *state_dir;
	uint64_t prune_due_ns;	   /* of incidents */
	struct uploader *uploader; /* NULL without a URL */
	struct uploader *next;	   /* takes over once that has drained, or at next_due_ns */
	uint64_t next_due_ns;
	uint64_t warned_ns; /* when the present outage was last logged, or 0 */

	pthread_mutex_t lock; /* for the rest; never held across I/O */
	struct stored_window queue[MAX_QUEUED];
	size_t nr_queued;
	struct incidents incidents;
	struct change *change;
	uint64_t deadline_ns;
	struct delivery_stats stats;
};

static struct health health = { "the store" };

static void bump(struct delivery *d, uint64_t *counter)
{
	pthread_mutex_lock(&d->lock);
	++*counter;
	pthread_mutex_unlock(&d->lock);
}

static void publish_levels(struct delivery *d)
{
	struct store_stats store = store_get_stats(d->outbox.store);
	struct uploader_load load =
		d->uploader ? uploader_get_load(d->uploader) : (struct uploader_load){ 0 };

	pthread_mutex_lock(&d->lock);
	d->stats.windows_unsent = store.unsent;
	d->stats.windows_given_up =
		d->outbox.nr_given_up + store.evicted_unsent + store.vanished_unsent;
	d->stats.windows_traded = store.traded;
	d->stats.requests_pending = load.requests;
	d->stats.requests_active = load.under_way;
	d->stats.store_bytes = store.bytes;
	d->stats.spool_bytes = store.unsent_bytes;
	d->stats.disk_degraded = store.degraded;
	pthread_mutex_unlock(&d->lock);
}

static void count_try(struct delivery *d, enum uploader_outcome outcome, const struct error *err)
{
	struct delivery_stats *stats = &d->stats;

	pthread_mutex_lock(&d->lock);
	if (outcome == UPLOADER_ACCEPTED) {
		stats->profiles_accepted++;
		stats->last_success_unix_ns = clock_unix_ns();
	} else if (outcome == UPLOADER_SPLIT) {
		stats->profiles_split++;
	} else {
		++*(outcome == UPLOADER_REFUSED ? &stats->profiles_refused : &stats->retries);
		stats->last_error_unix_ns = clock_unix_ns();
		snprintf(stats->last_error, sizeof(stats->last_error), "%.*s",
			 (int)sizeof(stats->last_error) - 1, err->text);
	}
	pthread_mutex_unlock(&d->lock);
}

static void on_tried(void *ctx, enum uploader_outcome outcome, const struct error *err)
{
	struct delivery *d = ctx;

	count_try(d, outcome, err);
	if (outcome == UPLOADER_ACCEPTED) {
		if (d->warned_ns)
			log_info("the server is taking profiles again");
		d->warned_ns = 0;
	} else if (outcome == UPLOADER_SPLIT) {
		log_debug("sending a profile again in halves: %s", err->text);
	} else if (outcome == UPLOADER_REFUSED) {
		log_warn("a profile was refused, and stays in the store for smolder push: %s",
			 err->text);
	} else if (!d->warned_ns || clock_mono_ns() - d->warned_ns >= REMINDER_NS) {
		d->warned_ns = clock_mono_ns();
		log_warn("keeping profiles to try again: %s", err->text);
	}
}

static void on_finished(void *ctx, uint64_t id, bool too_old)
{
	struct delivery *d = ctx;

	outbox_settle(&d->outbox, id, too_old);
	publish_levels(d);
	if (!too_old)
		bump(d, &d->stats.windows_sent);
}

static void change_free(struct change *change)
{
	if (change)
		uploader_free(change->uploader);
	free(change);
}
DEFINE_AUTO(change)

static int change_new(struct delivery *d, const struct delivery_options *options,
		      struct change **out, struct error *err)
{
	const struct uploader_options server = delivery_uploader_options(options);
	const struct uploader_hooks hooks = { on_tried, on_finished, d };
	AUTO(change) struct change *change = xcalloc(1, sizeof(*change));

	change->limits = (struct store_limits){ options->store_bytes, options->store_age_ns };
	change->pace =
		outbox_pace_of(outbox_host_id(), options->interval_ns, options->backlog_rate);
	if (options->url && uploader_new(&server, &hooks, &change->uploader, err) < 0)
		return error_code(err);
	*out = TAKE(change);
	return 0;
}

static void take_change(struct delivery *d)
{
	pthread_mutex_lock(&d->lock);
	AUTO(change) struct change *change = TAKE(d->change);

	pthread_mutex_unlock(&d->lock);
	if (!change)
		return;
	store_set_limits(d->outbox.store, change->limits);
	d->outbox.pace = change->pace;
	d->warned_ns = 0;
	uploader_free(TAKE(d->next));
	if (d->uploader && change->uploader) {
		uploader_drain(d->uploader);
		d->next = TAKE(change->uploader);
		d->next_due_ns = clock_mono_ns() + DRAIN_NS;
	} else {
		uploader_free(d->uploader);
		d->uploader = TAKE(change->uploader);
	}
}

static void switch_uploader(struct delivery *d)
{
	uploader_take_over(d->next, d->uploader);
	d->uploader = TAKE(d->next);
}

static void report_disk(const struct error *err, bool sending)
{
	log_error("%s; until the disk takes them, windows are %s; free some space there, or choose "
		  "another --state-dir",
		  err->text, sending ? "sent from memory, and a restart loses the unsent" : "lost");
}

static void report_changes(const struct store_stats *before, const struct store_stats *after)
{
	if (after->nr_remade > before->nr_remade)
		log_warn("the state directory or its lock was deleted, and has been made again");
	if (after->vanished > before->vanished)
		log_warn("windows that something else deleted: %" PRIu64 ", of which %" PRIu64
			 " were unsent",
			 after->vanished - before->vanished,
			 after->vanished_unsent - before->vanished_unsent);
	if (after->evicted_unsent > before->evicted_unsent)
		log_warn("windows deleted before they could be sent: %" PRIu64
			 "; raise --store-size or --store-age to outlast such an outage",
			 after->evicted_unsent - before->evicted_unsent);
	if (after->traded > before->traded)
		log_warn("the disk is full; old windows deleted to make room: %" PRIu64
			 "; free some space there, or lower --store-size",
			 after->traded - before->traded);
	if (before->degraded && !after->degraded)
		log_info("the disk is taking windows again");
}

static void store_window(struct delivery *d, const struct stored_window *window)
{
	struct store_stats before = store_get_stats(d->outbox.store);
	struct error err;
	int code = store_append(d->outbox.store, window, d->uploader, &err);
	struct store_stats after = store_get_stats(d->outbox.store);

	report_changes(&before, &after);
	if (after.homeless)
		health_fail(&health, "its directory cannot be had again: %s; restart smolder",
			    err.text);
	else
		health_recover(&health);
	if (code < 0 && !after.homeless)
		report_disk(&err, d->uploader);
	if (d->uploader)
		outbox_add_fresh(&d->outbox, d->uploader, window, clock_mono_ns());
	coarsen_store(d->outbox.store);
	publish_levels(d);
	if (code == 0 || !d->uploader)
		bump(d, code < 0 ? &d->stats.windows_dropped : &d->stats.windows_stored);
}

static void store_incidents(struct delivery *d, struct incidents *incidents)
{
	size_t nr_lost =
		incidents->len ? incident_log_add(d->state_dir, d->outbox.store, incidents) : 0;

	if (nr_lost) {
		pthread_mutex_lock(&d->lock);
		d->stats.incidents_dropped += nr_lost;
		pthread_mutex_unlock(&d->lock);
	}
	if (clock_mono_ns() >= d->prune_due_ns) {
		incident_log_prune(d->state_dir, store_get_limits(d->outbox.store),
				   clock_unix_ns());
		d->prune_due_ns = clock_mono_ns() + PRUNE_NS;
	}
}

/* The caller holds the lock, and the queue is not empty. */
static struct stored_window dequeue(struct delivery *d)
{
	struct stored_window oldest = d->queue[0];

	memmove(d->queue, d->queue + 1, --d->nr_queued * sizeof(*d->queue));
	return oldest;
}

/* Returns the deadline as it was once the queue was empty, so the last window is never missed. */
static uint64_t store_queued(struct delivery *d)
{
	for (;;) {
		AUTO(stored_window) struct stored_window window = { 0 };
		AUTO(incidents) struct incidents incidents = {};

		pthread_mutex_lock(&d->lock);
		uint64_t deadline_ns = d->deadline_ns;

		if (d->nr_queued) {
			window = dequeue(d);
		} else {
			incidents = d->incidents;
			d->incidents = (struct incidents){};
		}
		pthread_mutex_unlock(&d->lock);
		take_change(d);
		if (!window.profiles.len) {
			store_incidents(d, &incidents);
			return deadline_ns;
		}
		store_window(d, &window);
	}
}

static void send_some(struct delivery *d)
{
	if (d->next &&
	    (!uploader_get_load(d->uploader).under_way || clock_mono_ns() >= d->next_due_ns))
		switch_uploader(d);

	uint64_t due_ns = outbox_feed(&d->outbox, d->uploader, clock_mono_ns());

	publish_levels(d);
	uploader_run(d->uploader, d->wake_fd, d->next ? MIN(due_ns, d->next_due_ns) : due_ns);
}

static void send_the_rest(struct delivery *d, uint64_t deadline_ns)
{
	if (d->next)
		switch_uploader(d);
	uploader_hurry(d->uploader);
	outbox_hurry(&d->outbox);
	while (clock_mono_ns() < deadline_ns) {
		outbox_feed(&d->outbox, d->uploader, clock_mono_ns());
		if (!uploader_is_busy(d->uploader))
			break;
		uploader_run(d->uploader, -1, deadline_ns);
	}
	publish_levels(d);
}

static void *run(void *ctx)
{
	struct delivery *d = ctx;
	uint64_t deadline_ns;
	eventfd_t wakes;

	while ((deadline_ns = store_queued(d)) == NO_DEADLINE) {
		if (d->uploader)
			send_some(d);
		else
			poll(&(struct pollfd){ .fd = d->wake_fd, .events = POLLIN }, 1, -1);
		eventfd_read(d->wake_fd, &wakes);
	}
	if (d->uploader)
		send_the_rest(d, deadline_ns);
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
	change_free(d->change);
	upload_free(d->outbox.fresh);
	store_free(d->outbox.store);
	incidents_fini(&d->incidents);
	free(d->state_dir);
	labels_fini(&d->labels);
	cleanup_fd(&d->wake_fd);
	free(d);
}
DEFINE_AUTO(delivery)

static int start_thread(struct delivery *d, struct error *err)
{
	int code = thread_start(&d->thread, "smolder-deliver", run, d);

	if (code < 0)
		return error_set(err, code, "start the delivery thread");
	return 0;
}

int delivery_start(const struct delivery_options *options, struct delivery **out, struct error *err)
{
	AUTO(delivery) struct delivery *d = xmalloc(sizeof(*d));
	const struct store_limits limits = { options->store_bytes, options->store_age_ns };

	*d = (struct delivery){ .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				.state_dir = xstrdup(options->state_dir),
				.lock = PTHREAD_MUTEX_INITIALIZER,
				.deadline_ns = NO_DEADLINE };
	if (d->wake_fd < 0)
		return error_set(err, -errno, "create an eventfd");
	labels_set_all(&d->labels, options->labels);
	if (store_open(options->state_dir, limits, &d->outbox.store, err) < 0)
		return error_remedy(err, "%s",
				    err->code == -EBUSY ?
					    "stop it, or choose another --state-dir" :
					    "choose a writable directory with --state-dir");
	if (store_get_stats(d->outbox.store).degraded)
		report_disk(err, options->url);
	if (change_new(d, options, &d->change, err) < 0)
		return error_code(err);
	take_change(d);
	/* Hosts that restart together do not start on their backlogs together. */
	d->outbox.backlog_due_ns = clock_mono_ns() + d->outbox.pace.turn_ns;
	publish_levels(d);
	if (start_thread(d, err) < 0)
		return error_code(err);
	*out = TAKE(d);
	return 0;
}

void delivery_submit(struct delivery *d, struct profile *const *profiles, size_t count)
{
	AUTO(stored_window) struct stored_window dropped = { 0 };
	struct stored_window window = { 0 };

	stored_window_add_profiles(&window, profiles, count);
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

void delivery_submit_incidents(struct delivery *d, struct incidents *incidents)
{
	if (!incidents->len)
		return;
	pthread_mutex_lock(&d->lock);
	vec_for_each(incident, incidents) {
		if (d->incidents.len == MAX_QUEUED_INCIDENTS) {
			d->stats.incidents_dropped++;
			continue;
		}
		labels_set_all(&incident->labels, &d->labels);
		vec_push(&d->incidents, *incident);
		*incident = (struct incident){};
	}
	pthread_mutex_unlock(&d->lock);
	incidents_fini(incidents);
	eventfd_write(d->wake_fd, 1);
}

int delivery_reconfigure(struct delivery *d, const struct delivery_options *options,
			 struct error *err)
{
	struct change *change = NULL;

	if (change_new(d, options, &change, err) < 0)
		return error_code(err);
	labels_fini(&d->labels);
	labels_set_all(&d->labels, options->labels);
	pthread_mutex_lock(&d->lock);
	struct change *superseded = d->change;

	d->change = change;
	pthread_mutex_unlock(&d->lock);
	eventfd_write(d->wake_fd, 1);
	change_free(superseded);
	return 0;
}

struct delivery_stats delivery_get_stats(struct delivery *d)
{
	pthread_mutex_lock(&d->lock);
	struct delivery_stats stats = d->stats;

	stats.windows_queued = d->nr_queued;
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
