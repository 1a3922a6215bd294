#include "agent/oneshot/oneshot.h"

#include <time.h>

#include "agent/oneshot/command.h"
#include "agent/oneshot/summary.h"
#include "agent/output.h"
#include "agent/tuning.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "report/encode.h"

#define PROGRESS_NS (500 * NS_PER_MS)
/* After Ctrl-C: for a command to go, and for the last names. */
#define INTERRUPT_GRACE_NS (3 * NS_PER_SEC)
/*
 * A process that only waits is first seen at a window's end, and its interpreter only after that.
 */
#define FIRST_OFFCPU_WINDOW_NS (50 * NS_PER_MS)
#define PUSH_LIMIT_MS 15000

struct oneshot {
	const struct config *config;
	const struct targets *targets;
	struct output outputs[NR_PROFILE_KINDS];
	char *path; /* of the outputs, before any kind is put into it */
	struct command command;
	struct recorder *recorder;
	struct profile_set profiles;
	uint64_t start_unix_ns, start_ns, end_ns;
	int interrupts;
};

static void cleanup_oneshot(struct oneshot *run)
{
	free(run->path);
	command_fini(&run->command);
	recorder_free(run->recorder);
	cleanup_profile_set(&run->profiles);
	for (size_t kind = 0; kind < NR_PROFILE_KINDS; kind++)
		output_fini(&run->outputs[kind]);
}

static char *path_for(const struct config *config, const char *path, enum profile_kind kind)
{
	return config->kinds == PROFILE_KIND_BIT(kind) ?
		       xstrdup(path) :
		       profile_format_tag_path(path, profile_kinds[kind].name);
}

static bool is_taken(const struct config *config, const char *path)
{
	for (enum profile_kind kind = 0; kind < NR_PROFILE_KINDS; kind++) {
		AUTO(free) char *own = path_for(config, path, kind);

		if ((config->kinds & PROFILE_KIND_BIT(kind)) && access(own, F_OK) == 0)
			return true;
	}
	return false;
}

static char *pick_path(const struct config *config)
{
	const char *extension = profile_format_extension(config->format);
	time_t now = time(NULL);
	struct tm local;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &local));

	char *path = xasprintf("smolder-%s%s", stamp, extension);

	for (int n = 2; is_taken(config, path); n++) {
		free(path);
		path = xasprintf("smolder-%s-%d%s", stamp, n, extension);
	}
	return path;
}

static int open_outputs(struct oneshot *run, struct error *err)
{
	const struct config *config = run->config;

	if (!config->output && config->url)
		return 0;

	const char *path = run->path = config->output ? xstrdup(config->output) : pick_path(config);

	if (strcmp(path, "-") == 0 && config->format == PROFILE_FORMAT_PPROF &&
	    isatty(STDOUT_FILENO))
		return error_msg(err, -EINVAL,
				 "-o - would write binary data to the terminal; "
				 "redirect it, or add --format folded");
	for (enum profile_kind kind = 0; kind < NR_PROFILE_KINDS; kind++) {
		AUTO(free) char *own = path_for(config, path, kind);

		if ((config->kinds & PROFILE_KIND_BIT(kind)) &&
		    output_init(&run->outputs[kind], own, err) < 0)
			return error_code(err);
	}
	return 0;
}

static void on_signal(struct oneshot *run, struct signal_seen signal)
{
	if (!signal.number || signal.number == SIGCHLD)
		return;
	run->interrupts++;
	if (run->command.pid && !signal.from_terminal && !command_reap(&run->command))
		kill(run->command.pid, signal.number);
}

static bool writes_to_stdout(const struct oneshot *run)
{
	for (size_t kind = 0; kind < NR_PROFILE_KINDS; kind++)
		if (output_shares_stdout(&run->outputs[kind]))
			return true;
	return false;
}

static int start(struct oneshot *run, struct error *err)
{
	const struct config *config = run->config;
	struct invoker invoker = invoker_find();
	AUTO(free) char *heap_library = tuning_command_library(config);
	struct command_options options = {
		.argv = config->command,
		.as = invoker.via_sudo && !config->as_root ? &invoker : NULL,
		.stdout_to_stderr = writes_to_stdout(run),
		.heap_library = heap_library,
		.heap_sample_bytes = config->heap_sample_bytes,
	};

	/* The child comes first, so that it inherits nothing of ours. */
	if (config->command && command_fork(&run->command, &options, err) < 0)
		return error_code(err);
	if (recorder_new(config, run->targets, run->command.pid, &run->recorder, err) < 0)
		return error_code(err);

	/* A command must find the clocks running and, for its heap, the probes on. */
	bool hold = config->kinds & PROFILE_KIND_BIT(PROFILE_MEMORY);

	if (hold && config->command && command_exec(&run->command, true, err) < 0)
		return error_code(err);
	on_signal(run, recorder_settle(run->recorder));
	if (recorder_start(run->recorder, err) < 0)
		return error_code(err);
	run->start_unix_ns = clock_unix_ns();
	run->start_ns = clock_mono_ns();
	command_release(&run->command);
	return !hold && config->command ? command_exec(&run->command, false, err) : 0;
}

/* @exit_fd is what targets_next_exit_fd() gave. */
static bool targets_are_gone(struct oneshot *run, int exit_fd)
{
	if (run->command.pid)
		return command_reap(&run->command);
	return run->config->pids.len && !run->config->cgroups.len && exit_fd < 0;
}

static void record(struct oneshot *run)
{
	const struct config *config = run->config;
	uint64_t now_ns = clock_mono_ns(), window_due_ns = now_ns + config->interval_ns;
	uint64_t end_ns = config->duration_ns ? now_ns + config->duration_ns : UINT64_MAX;
	bool on_terminal = isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp();
	uint64_t progress_due_ns = on_terminal ? now_ns + PROGRESS_NS : UINT64_MAX;
	int exit_fd = targets_next_exit_fd(run->targets);

	if (config_wants(config, PROFILE_OFFCPU))
		window_due_ns = now_ns + FIRST_OFFCPU_WINDOW_NS;
	while (now_ns < end_ns && !run->interrupts && !targets_are_gone(run, exit_fd)) {
		on_signal(run,
			  recorder_wait(run->recorder,
					MIN(end_ns, MIN(window_due_ns, progress_due_ns)), exit_fd));
		exit_fd = targets_next_exit_fd(run->targets);
		now_ns = clock_mono_ns();
		/* Windows keep the kernel's tables small, however long the capture runs. */
		if (now_ns >= window_due_ns) {
			recorder_close_window(run->recorder);
			window_due_ns = now_ns + config->interval_ns;
		}
		while (recorder_take_window(run->recorder, &run->profiles))
			;
		if (now_ns >= progress_due_ns) {
			summary_progress(recorder_stats(run->recorder), now_ns - run->start_ns,
					 config->duration_ns);
			progress_due_ns = now_ns + PROGRESS_NS;
		}
	}
	if (on_terminal)
		summary_clear_progress();
}

static void finish(struct oneshot *run)
{
	recorder_stop(run->recorder);
	run->end_ns = clock_mono_ns();
	for (uint64_t until_ns = 0; recorder_has_closed_windows(run->recorder);
	     until_ns = UINT64_MAX) {
		if (run->interrupts)
			recorder_hurry(run->recorder, run->interrupts > 1 ? 0 : INTERRUPT_GRACE_NS);
		on_signal(run, recorder_wait(run->recorder, until_ns, -1));
		while (recorder_take_window(run->recorder, &run->profiles))
			;
	}
	for (size_t kind = 0; kind < NR_PROFILE_KINDS; kind++) {
		if (run->profiles.of[kind]) {
			run->profiles.of[kind]->time_ns = run->start_unix_ns;
			run->profiles.of[kind]->duration_ns = run->end_ns - run->start_ns;
		}
	}
}

static void say_how_to_view(const struct config *config, const char *path)
{
	if (config->format == PROFILE_FORMAT_PPROF)
		log_info("wrote %s; view it with: smolder report %s, or go tool pprof -http=: %s",
			 path, path, path);
	else if (profile_format_is_graph(config->format))
		log_info("wrote %s; open it in a browser", path);
	else
		log_info("wrote %s; view it with speedscope or flamegraph.pl", path);
}

static int encode(const struct config *config, struct profile *profile, struct bytes *out,
		  struct error *err)
{
	const struct dataset dataset = { { &profile, 1 }, .covered_ns = profile->duration_ns };
	int type = profile_find_type(profile, config->sample_type);
	struct measure measure = { profile,
				   (size_t)(type < 0 ? profile_find_type(profile, NULL) : type) };

	if (!profile_format_is_graph(config->format))
		return profile_format_encode(profile, config->format, config->sample_type, out,
					     err);
	return encode_dataset(&dataset, measure, config->format,
			      config->command ? text_basename(*config->command) : "smolder", out,
			      err);
}

static int save(const struct oneshot *run, const struct output *output, struct profile *profile,
		struct error *err)
{
	AUTO(bytes) struct bytes content = {};

	if (encode(run->config, profile, &content, err) < 0 ||
	    output_write(output, &content, err) < 0)
		return error_code(err);
	if (output->name)
		say_how_to_view(run->config, output->path);
	return 0;
}

/* False if any profile did not get to where it was meant to go. */
static bool save_all(const struct oneshot *run)
{
	bool saved = true;
	struct error err;

	for (size_t kind = 0; kind < NR_PROFILE_KINDS; kind++) {
		if (run->outputs[kind].path &&
		    save(run, &run->outputs[kind], run->profiles.of[kind], &err) < 0) {
			log_error("%s", err.text);
			saved = false;
		}
	}
	return saved;
}

/* What the server would not take is kept in a file, unless it is in one already. */
static bool push(struct oneshot *run)
{
	struct config to_file = *run->config;
	struct delivery_options options = delivery_options_of(run->config);
	struct error err;

	if (delivery_push(&options, run->profiles.of, NR_PROFILE_KINDS, PUSH_LIMIT_MS, &err) == 0) {
		log_info("pushed to the server");
		return true;
	}
	log_error("%s", err.text);
	if (to_file.output)
		return false;

	const struct config *config = run->config;

	to_file.url = NULL;
	run->config = &to_file;
	if (open_outputs(run, &err) < 0)
		log_error("%s", err.text);
	else
		save_all(run);
	run->config = config;
	return false;
}

/* Page faults that nobody asked for explain a heap's growth, and go beside its profile. */
static void open_growth_output(struct oneshot *run)
{
	const struct output *memory = &run->outputs[PROFILE_MEMORY];
	struct error err;

	if (!run->profiles.of[PROFILE_FAULTS] || run->outputs[PROFILE_FAULTS].path || !memory->name)
		return;

	AUTO(free)
	char *path = profile_format_tag_path(run->path, profile_kinds[PROFILE_FAULTS].name);

	if (output_init(&run->outputs[PROFILE_FAULTS], path, &err) < 0) {
		log_warn("%s", err.text);
		output_fini(&run->outputs[PROFILE_FAULTS]);
		run->outputs[PROFILE_FAULTS] = (struct output){};
	}
}

static bool deliver(struct oneshot *run, const struct stats *stats)
{
	for (size_t kind = 0; kind < NR_PROFILE_KINDS; kind++)
		if (run->profiles.of[kind])
			summary_profile(run->profiles.of[kind], stats);
	summary_losses(stats);
	open_growth_output(run);

	bool saved = save_all(run);

	return (!run->config->url || push(run)) && saved;
}

/* A command that outlives the capture is not ours to end. */
static void wait_for_command(struct oneshot *run)
{
	struct timespec grace = timespec_from_ns(run->interrupts ? INTERRUPT_GRACE_NS : 0);
	const struct timespec *limit = &grace;
	sigset_t signals;

	recorder_free(TAKE(run->recorder));
	sigprocmask(SIG_BLOCK, NULL, &signals);
	while (!command_reap(&run->command)) {
		siginfo_t info;

		if (sigtimedwait(&signals, &info, limit) > 0) {
			on_signal(run,
				  (struct signal_seen){ info.si_signo, info.si_code == SI_KERNEL });
		} else if (errno == EAGAIN) {
			log_info("the capture is over; waiting for %s to exit", run->command.name);
			limit = NULL;
		}
	}
}

int oneshot_run(const struct config *config, const struct targets *targets, struct stats *stats)
{
	AUTO(oneshot) struct oneshot run = { .config = config, .targets = targets };
	struct error err;

	if (open_outputs(&run, &err) < 0 || start(&run, &err) < 0) {
		log_error("%s", err.text);
		return run.command.status ? run.command.status : EXIT_FAILURE;
	}
	if (recorder_injection_failed(run.recorder))
		return EXIT_FAILURE;
	record(&run);
	finish(&run);
	*stats = *recorder_stats(run.recorder);

	bool delivered = deliver(&run, stats);

	if (run.command.pid)
		wait_for_command(&run);
	return run.command.status ? run.command.status : delivered ? EXIT_SUCCESS : EXIT_FAILURE;
}
