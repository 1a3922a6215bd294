#include "agent/daemon.h"

#include <inttypes.h>
#include <malloc.h>

#include "agent/schedule.h"

/* Of the five seconds that we have after SIGTERM. Closing the probes takes some of the rest. */
#define LAST_NAMES_NS (700 * NS_PER_MS)
#define LAST_DELIVERY_MS 2800

struct daemon {
	struct recorder *recorder;
	struct delivery *delivery;
	struct schedule schedule;
	VEC(struct schedule_window) closed; /* the times of the recorder's closed windows */
	struct stats reported;
};

static void cleanup_daemon(struct daemon *daemon)
{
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
		delivery_submit(daemon->delivery, set.of, NR_PROFILE_KINDS);
		report_losses(daemon);
		malloc_trim(0);
	}
}

static int start(struct daemon *daemon, const struct config *config, const struct targets *targets,
		 struct error *err)
{
	struct delivery_options options = delivery_options_of(config);

	if (recorder_new(config, targets, 0, &daemon->recorder, err) < 0 ||
	    delivery_start(&options, &daemon->delivery, err) < 0 ||
	    recorder_start(daemon->recorder, err) < 0)
		return error_code(err);
	schedule_init(&daemon->schedule, config->interval_ns, now());
	log_info("profiling %s in %g s windows, kept in %s%s",
		 config->pids.len || config->cgroups.len ? "the chosen processes" : "every process",
		 (double)config->interval_ns / NS_PER_SEC, config->state_dir,
		 config->url ? " and pushed to the server" : "");
	return 0;
}

static bool is_stop(struct recorder_signal signal)
{
	return signal.number == SIGTERM || signal.number == SIGINT;
}

int daemon_run(const struct config *config, const struct targets *targets, struct stats *stats)
{
	AUTO(daemon) struct daemon daemon = {};
	struct error err;

	if (start(&daemon, config, targets, &err) < 0) {
		log_error("%s", err.text);
		return EXIT_FAILURE;
	}

	int exit_fd = targets_next_exit_fd(targets);

	for (bool stop = is_stop(recorder_settle(daemon.recorder)); !stop;) {
		stop = is_stop(
			recorder_wait(daemon.recorder, daemon.schedule.due_mono_ns, exit_fd));
		if (exit_fd >= 0 && (exit_fd = targets_next_exit_fd(targets)) < 0)
			log_warn(
				"every process given by --pid has exited; --cgroup follows a service through restarts");
		if (clock_mono_ns() >= daemon.schedule.due_mono_ns) {
			vec_push(&daemon.closed, schedule_close(&daemon.schedule, now()));
			recorder_close_window(daemon.recorder);
		}
		deliver_ready_windows(&daemon);
	}
	vec_push(&daemon.closed, schedule_finish(&daemon.schedule, now()));
	recorder_stop(daemon.recorder);
	recorder_hurry(daemon.recorder, LAST_NAMES_NS);
	for (uint64_t until_ns = 0; daemon.closed.len; until_ns = UINT64_MAX) {
		recorder_wait(daemon.recorder, until_ns, -1);
		deliver_ready_windows(&daemon);
	}
	*stats = *recorder_stats(daemon.recorder);
	delivery_stop(TAKE(daemon.delivery), LAST_DELIVERY_MS, &stats->delivery);
	return EXIT_SUCCESS;
}
