#include "agent/daemon.h"

#include <inttypes.h>

#include "agent/notify.h"
#include "agent/privileges.h"
#include "agent/reload.h"
#include "agent/schedule.h"
#include "agent/serve/routes.h"
#include "base/memory.h"

/* Of the five seconds that we have after SIGTERM. Closing the probes takes some of the rest. */
#define LAST_NAMES_NS (700 * NS_PER_MS)
#define LAST_DELIVERY_MS 2800

struct daemon {
	struct config *config;
	char **argv;
	struct recorder *recorder;
	struct delivery *delivery;
	struct routes *routes; /* NULL without --listen */
	struct metrics_status status;
	struct schedule schedule;
	VEC(struct schedule_window) closed; /* the times of the recorder's closed windows */
	struct stats reported;
	struct notify notify;
};

static void cleanup_daemon(struct daemon *daemon)
{
	routes_free(daemon->routes);
	delivery_stop(daemon->delivery, 0, NULL);
	recorder_free(daemon->recorder);
	vec_fini(&daemon->closed);
}

static struct schedule_now now(void)
{
	return (struct schedule_now){ .unix_ns = clock_unix_ns(), .mono_ns = clock_mono_ns() };
}

static void report_losses(struct daemon *daemon)
{
	const struct stats *stats = recorder_stats(daemon->recorder);

	for (const struct stat_row *row = stat_rows; row < stat_rows + nr_stat_rows; row++) {
		uint64_t more = stats_value(stats, row) - stats_value(&daemon->reported, row);

		if (row->class == STAT_LOSS && more)
			log_warn("%" PRIu64 " %s", more, row->meaning);
	}
	daemon->reported = *stats;
}

static void publish_status(struct daemon *daemon)
{
	daemon->status.interval_ns = daemon->config->interval_ns;
	daemon->status.frequency_hz = daemon->recorder ? recorder_frequency_hz(daemon->recorder) :
							 daemon->config->frequency_hz;
	routes_set_status(daemon->routes, &daemon->status);
}

static void deliver_ready_windows(struct daemon *daemon)
{
	for (struct profile_set set = {}; recorder_take_window(daemon->recorder, &set);
	     set = (struct profile_set){}) {
		struct schedule_window times = daemon->closed.items[0];

		memmove(daemon->closed.items, daemon->closed.items + 1,
			--daemon->closed.len * sizeof(times));
		for (size_t kind = 0; kind < NR_PROFILE_KINDS; kind++) {
			if (set.of[kind]) {
				set.of[kind]->time_ns = times.time_ns;
				set.of[kind]->duration_ns = times.duration_ns;
			}
		}
		daemon->status.last_window_unix_ns = clock_unix_ns();
		publish_status(daemon);
		routes_publish(daemon->routes, &set, recorder_stats(daemon->recorder),
			       daemon->schedule.due_mono_ns);
		delivery_submit(daemon->delivery, set.of, NR_PROFILE_KINDS);
		delivery_submit_incidents(daemon->delivery, recorder_incidents(daemon->recorder));
		report_losses(daemon);
		memory_trim();
	}
}

/* All that can fail comes before anything changes. */
static int try_reload(struct daemon *daemon, struct error *err)
{
	AUTO(config) struct config fresh = {};
	struct token token = {};

	if (config_load(&fresh, daemon->argv, environ, err) < 0)
		return error_code(err);
	if (fresh.oneshot)
		return error_msg(err, -EINVAL, "a daemon cannot become oneshot; leave that out");

	struct delivery_options options = delivery_options_of(&fresh);

	if ((daemon->routes && token_load(fresh.listen_token_file, &token, err) < 0) ||
	    delivery_reconfigure(daemon->delivery, &options, err) < 0)
		return error_code(err);
	routes_set_token(daemon->routes, &token);
	reload_adopt(daemon->config, &fresh);
	recorder_reload(daemon->recorder);
	daemon->schedule.interval_ns = daemon->config->interval_ns;
	return 0;
}

static void reload(struct daemon *daemon)
{
	struct error err;

	notify_reloading(&daemon->notify);
	daemon->status.reload_failed = try_reload(daemon, &err) < 0;
	publish_status(daemon);
	if (daemon->status.reload_failed)
		log_error("keeping the old settings: %s", err.text);
	else
		log_info("reloaded the settings");
	notify_ready(&daemon->notify, daemon->status.reload_failed ? err.text : "profiling");
}

/*
 * One that comes during start-up waits for the loop. Linux keeps a blocked signal even if it is
 * ignored, and ignoring it spares our helpers when it is sent to them all.
 */
static void hold_hangups(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGHUP, SIG_IGN);
}

static int start(struct daemon *daemon, const struct targets *targets, struct error *err)
{
	const struct config *config = daemon->config;
	struct delivery_options options = delivery_options_of(config);

	hold_hangups();
	daemon->status.start_unix_ns = clock_unix_ns();
	publish_status(daemon);
	notify_init(&daemon->notify);
	if (privileges_confine(config, err) < 0 ||
	    recorder_new(config, targets, 0, &daemon->recorder, err) < 0 ||
	    recorder_start(daemon->recorder, err) < 0)
		return error_code(err);
	schedule_init(&daemon->schedule, config->interval_ns, now());
	if (recorder_finish_loading(daemon->recorder, err) < 0 ||
	    delivery_start(&options, &daemon->delivery, err) < 0 ||
	    (config->listen &&
	     routes_start(config, daemon->delivery, &daemon->status, &daemon->routes, err) < 0))
		return error_code(err);
	log_info("profiling %s in %g s windows, kept in %s%s",
		 config_is_scoped(config) || rules_select(&config->rules) ? "the chosen processes" :
									    "every process",
		 (double)config->interval_ns / NS_PER_SEC, config->state_dir,
		 config->url ? " and pushed to the server" : "");
	notify_ready(&daemon->notify, "profiling");
	return 0;
}

/* Returns whether to stop. */
static bool obey(struct daemon *daemon, struct signal_seen signal)
{
	if (signal.number == SIGHUP)
		reload(daemon);
	return signal.number == SIGTERM || signal.number == SIGINT;
}

int daemon_run(struct config *config, char **argv, const struct targets *targets,
	       struct stats *stats)
{
	AUTO(daemon) struct daemon daemon = { .config = config, .argv = argv };
	struct error err;

	if (start(&daemon, targets, &err) < 0) {
		log_error("%s", err.text);
		return EXIT_FAILURE;
	}

	int exit_fd = targets_next_exit_fd(targets);
	bool stop = obey(&daemon, recorder_settle(daemon.recorder));

	schedule_skip_missed(&daemon.schedule, clock_mono_ns());
	while (!stop) {
		uint64_t due_ns = MIN(daemon.schedule.due_mono_ns, daemon.notify.due_ns);

		stop = obey(&daemon, recorder_wait(daemon.recorder, due_ns, exit_fd));
		notify_feed(&daemon.notify, clock_mono_ns());
		if (exit_fd >= 0 && (exit_fd = targets_next_exit_fd(targets)) < 0)
			log_warn(
				"every process given by --pid has exited; --cgroup follows a service through restarts");
		if (clock_mono_ns() >= daemon.schedule.due_mono_ns) {
			vec_push(&daemon.closed, schedule_close(&daemon.schedule, now()));
			recorder_close_window(daemon.recorder);
		}
		deliver_ready_windows(&daemon);
	}
	notify_stopping(&daemon.notify);
	vec_push(&daemon.closed, schedule_finish(&daemon.schedule, now()));
	recorder_stop(daemon.recorder);
	recorder_hurry(daemon.recorder, LAST_NAMES_NS);
	for (uint64_t until_ns = 0; daemon.closed.len; until_ns = UINT64_MAX) {
		recorder_wait(daemon.recorder, until_ns, -1);
		deliver_ready_windows(&daemon);
	}
	*stats = *recorder_stats(daemon.recorder);
	routes_free(TAKE(daemon.routes));
	delivery_stop(TAKE(daemon.delivery), LAST_DELIVERY_MS, &stats->delivery);
	return EXIT_SUCCESS;
}
