/* The event loop, and everything between the kernel and a profile. Both modes drive one. */
#pragma once

#include <signal.h>

#include "agent/signals.h"
#include "agent/stats.h"
#include "agent/targets.h"

struct recorder;

/* A window's profiles, by kind; NULL for those not asked for. */
struct profile_set {
	struct profile *of[NR_PROFILE_KINDS];
};

/*
 * Call it before the process has threads, which would take its signals. From here on, SIGINT,
 * SIGTERM, SIGHUP and SIGCHLD arrive through recorder_wait(). @command_pid is 0 or a child that has
 * yet to exec. Borrows @config and @targets.
 */
MUST_CHECK int recorder_new(const struct config *config, const struct targets *targets,
			    pid_t command_pid, struct recorder **out, struct error *err);
void recorder_free(struct recorder *recorder); /* accepts NULL */
DEFINE_AUTO(recorder)

/* Works until the targets' allocators are probed, a signal comes, or it has taken too long. */
struct signal_seen recorder_settle(struct recorder *recorder);
bool recorder_uses_bpf(const struct recorder *recorder);
/* Whether a target refused the library. The user has been told why. */
bool recorder_injection_failed(const struct recorder *recorder);
MUST_CHECK int recorder_start(struct recorder *recorder, struct error *err);
/* For the daemon, once it has started and before it settles. Drops what only loading needs. */
MUST_CHECK int recorder_finish_loading(struct recorder *recorder, struct error *err);
/*
 * Sleeps until there is work, @wake_fd (or -1) is readable or @until_ns comes, and does the work.
 */
struct signal_seen recorder_wait(struct recorder *recorder, uint64_t until_ns, int wake_fd);

/* Takes up the rules that the settings now have. */
void recorder_reload(struct recorder *recorder);
/* The next window is sampled at the frequency that the settings now have. */
void recorder_close_window(struct recorder *recorder);
/* Stops sampling and closes the last window. */
void recorder_stop(struct recorder *recorder);
/* Closed windows will be ready within @limit_ns, named or not. */
void recorder_hurry(struct recorder *recorder, uint64_t limit_ns);
bool recorder_has_closed_windows(const struct recorder *recorder);
/*
 * If the oldest closed window is ready, adds it to the profiles in @set, making any that are
 * missing. The caller sets their times.
 */
bool recorder_take_window(struct recorder *recorder, struct profile_set *set);
/* Those of the windows taken so far. The caller takes them out. */
struct incidents *recorder_incidents(struct recorder *recorder);

/* As it now is, which --cpu-limit may have lowered. */
uint64_t recorder_frequency_hz(const struct recorder *recorder);
struct processes *recorder_processes(struct recorder *recorder);
struct objfiles *recorder_files(struct recorder *recorder);
/* Up to date, apart from the delivery's part, which is the caller's to fill in. */
struct stats *recorder_stats(struct recorder *recorder);

static inline void cleanup_profile_set(struct profile_set *set)
{
	for (size_t kind = 0; kind < NR_PROFILE_KINDS; kind++)
		profile_free(set->of[kind]);
}
