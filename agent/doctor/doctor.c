#include "agent/doctor/doctor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "agent/tuning.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/url.h"
#include "config/settings.h"
#include "heap/library/library.h"

#define TRIAL_HZ 499
#define OWN_TRIAL_NS (100 * NS_PER_MS) /* of CPU time */
#define TARGET_TRIAL_NS (2 * NS_PER_SEC)
#define PUSH_LIMIT_MS 10000
#define SERVICE_NAME "smolder-doctor"

/* It creates nothing: a directory that is missing is judged by the nearest one above it. */
static void check_directory(struct findings *findings, const char *setting, const char *path,
			    uint64_t wanted_bytes, enum verdict if_unusable)
{
	AUTO(free) char *copy = xstrdup(path);
	char *at = copy, free_text[32];
	struct statvfs disk = {};
	struct stat st = {};

	while (stat(at, &st) < 0 && errno == ENOENT && strlen(at) > 1)
		at = dirname(at);
	if (faccessat(AT_FDCWD, at, W_OK | X_OK, AT_EACCESS) < 0 || statvfs(at, &disk) < 0 ||
	    !S_ISDIR(st.st_mode)) {
		findings_add(findings, if_unusable, setting,
			     "cannot write to %s: %s; choose a writable directory with --%s", path,
			     strerror(st.st_mode && !S_ISDIR(st.st_mode) ? ENOTDIR : errno),
			     setting);
		return;
	}

	uint64_t free_bytes = disk.f_bavail * disk.f_frsize;

	text_bytes(free_text, sizeof(free_text), (double)free_bytes);
	if (free_bytes < wanted_bytes)
		findings_add(findings, VERDICT_WARNING, setting,
			     "%s has only %s free, which is below its size limit; "
			     "free some space, or lower the limit",
			     path, free_text);
	else
		findings_add(findings, VERDICT_OK, setting, "%s is writable, with %s free", path,
			     free_text);
}

static void check_files(struct findings *findings, const struct config *config)
{
	const char *cache_dir = tuning_cache_dir(config);
	AUTO(free) char *library = library_find();

	check_directory(findings, "state-dir", config->state_dir, config->store_bytes,
			VERDICT_FAILURE);
	if (cache_dir)
		check_directory(findings, "cache-dir", cache_dir, config->cache_bytes,
				VERDICT_WARNING);
	else
		findings_add(findings, VERDICT_WARNING, "cache-dir",
			     "there is none, so each run indexes files anew; set --cache-dir");
	if (library)
		findings_add(findings, VERDICT_OK, "heap library", "%s", library);
	else
		findings_add(findings, VERDICT_WARNING, "heap library",
			     LIBRARY_FILE " is neither beside the program nor in ../lib/smolder; "
					  "run make install");
}

/* Servers may take an empty request without looking at it, so this has one sample. */
static struct profile *make_greeting(void)
{
	struct profile *profile = profile_new(PROFILE_CPU);
	uint32_t name = profile_add_string(profile, SERVICE_NAME);
	struct profile_line line = { profile_add_function(
		profile, &(struct profile_function){ .name = name }) };
	uint32_t mapping = profile_add_mapping(
		profile, &(struct profile_mapping){ .filename = name }, PROFILE_HAS_FUNCTIONS);
	uint32_t location = profile_add_location(profile, mapping, 0, &line, 1);

	profile->period = 1;
	profile->duration_ns = NS_PER_SEC;
	profile->time_ns = clock_unix_ns() - NS_PER_SEC;
	profile_add_sample(profile, &(struct profile_sample){ .locations = &location,
							      .nr_locations = 1,
							      .values = (int64_t[]){ 1, 1 } });
	return profile;
}

static void check_server(struct findings *findings, const struct config *config)
{
	if (!config->url) {
		findings_add(findings, VERDICT_SKIPPED, "server", "no --url is set");
		return;
	}

	struct delivery_options options = delivery_options_of(config);
	AUTO(profile) struct profile *greeting = make_greeting();
	AUTO(free) char *shown = url_redact(config->url);
	AUTO(labels) struct labels labels = {};
	struct error err;

	labels_set_all(&labels, &config->labels);
	labels_set(&labels, PROFILE_LABEL_SERVICE, SERVICE_NAME);
	options.labels = &labels;
	if (delivery_push(&options, &greeting, 1, PUSH_LIMIT_MS, &err) < 0)
		findings_add(findings, VERDICT_FAILURE, "server", "%s", err.text);
	else
		findings_add(findings, VERDICT_OK, "server",
			     "%s accepted a profile of the service " SERVICE_NAME, shown);
}

/* When it samples itself, it polls, so that there is something to sample. */
void doctor_record(struct recorder *recorder, bool is_own, struct profile_set *set)
{
	clockid_t clock = is_own ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
	uint64_t end_ns = clock_read_ns(clock) + (is_own ? OWN_TRIAL_NS : TARGET_TRIAL_NS);

	while (clock_read_ns(clock) < end_ns &&
	       !recorder_wait(recorder, is_own ? 0 : end_ns, -1).number)
		;
	recorder_stop(recorder);
	for (uint64_t until_ns = 0; recorder_has_closed_windows(recorder); until_ns = UINT64_MAX) {
		if (recorder_wait(recorder, until_ns, -1).number)
			recorder_hurry(recorder, 0);
		while (recorder_take_window(recorder, set))
			;
	}
}

static int check_sampling(struct findings *findings, const struct config *config, bool has_bpf,
			  struct error *err)
{
	/* Targets in the settings file are the daemon's, and nobody has asked about them. */
	bool is_own = config->origins[settings_find("pid") - settings].source != CONFIG_FROM_FLAG;
	pid_t own_pid = getpid();
	struct config trial = *config;
	AUTO(targets) struct targets targets = {};
	AUTO(recorder) struct recorder *recorder = NULL;
	AUTO(profile_set) struct profile_set set = {};

	trial.pids = is_own ? (struct config_pids){ &own_pid, 1, 1 } : config->pids;
	trial.no_children |= is_own;
	trial.cgroups = (struct strings){};
	trial.command = NULL;
	if (!has_bpf) /* or the capture would say so again */
		trial.unwinder = CONFIG_UNWINDER_PERF;
	trial.rules = (struct rule_texts){};
	trial.node_name = NULL;
	trial.oneshot = true;
	trial.kinds = PROFILE_KIND_BIT(PROFILE_CPU);
	trial.frequency_hz = TRIAL_HZ;
	trial.interval_ns = TARGET_TRIAL_NS;
	trial.lines_wait_ns = is_own ? 0 : 10 * NS_PER_SEC;
	trial.symbols = CONFIG_SYMBOLS_LOCAL;
	if (is_own)
		log_set_level(MIN(config->log_level, LOG_LEVEL_WARN));
	if (targets_init(&targets, &trial, err) < 0 ||
	    recorder_new(&trial, &targets, 0, &recorder, err) < 0 ||
	    recorder_start(recorder, err) < 0)
		return error_code(err);

	uint64_t anon_bytes = doctor_anon_bytes(&trial);

	doctor_record(recorder, is_own, &set);

	uint64_t samples = recorder_stats(recorder)->kinds[SAMPLE_CPU].samples;

	if (is_own && !samples)
		return error_msg(err, -ENODATA,
				 "the clocks run, but no sample arrived; a sandbox such as gVisor "
				 "may be faking perf events, so run it on the host");
	findings_add(findings, VERDICT_OK, "sampling", "took %" PRIu64 " samples of %s", samples,
		     is_own ? "itself" : "the chosen processes");
	for (size_t i = 0; !is_own && i < trial.pids.len; i++)
		doctor_check_process(findings, &trial, trial.pids.items[i], set.of[PROFILE_CPU],
				     recorder);
	recorder_free(TAKE(recorder));
	return is_own || !has_bpf ? 0 : doctor_check_growth(findings, &trial, anon_bytes, err);
}

bool doctor_run(const struct config *config)
{
	struct findings findings = {};
	struct error err;
	sigset_t signals;

	sigprocmask(SIG_BLOCK, NULL, &signals);

	enum doctor_host host = doctor_check_host(&findings, config);

	if (host == DOCTOR_HOST_UNFIT)
		findings_add(&findings, VERDICT_SKIPPED, "sampling", "it needs what failed above");
	else if (check_sampling(&findings, config, host == DOCTOR_HOST_WITH_BPF, &err) < 0)
		findings_add(&findings, VERDICT_FAILURE, "sampling", "%s", err.text);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	check_files(&findings, config);
	check_server(&findings, config);
	printf("\nfailures: %u, warnings: %u\n", findings.counts[VERDICT_FAILURE],
	       findings.counts[VERDICT_WARNING]);
	return !findings.counts[VERDICT_FAILURE];
}
