#include "agent/delivery/push.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "agent/delivery/sender.h"
#include "base/clock.h"
#include "base/file.h"
#include "config/help.h"
#include "config/push_flags.h"
#include "config/query.h"
#include "profile/import/input.h"
#include "store/history.h"

#define EXIT_USAGE 2
/* Long enough to wait out the longest Retry-After that the uploader obeys. */
#define WINDOW_LIMIT_MS (10 * 60 * 1000)

struct push {
	const struct push_flags *flags;
	struct sender *sender;
	uint64_t nr_sent, nr_too_old, nr_failed; /* windows and files */
};

static bool is_in_range(const struct push *push, uint64_t time_ns, uint64_t duration_ns)
{
	return time_ns < push->flags->until_ns &&
	       time_ns + MAX(duration_ns, 1) > push->flags->since_ns;
}

static void count_failure(struct push *push, const char *name, const struct error *err)
{
	/* Old windows come in long runs, and one of them says it all. */
	if (err->code != -ESTALE || !push->nr_too_old)
		log_error("%s: %s", name, err->text);
	++*(err->code == -ESTALE ? &push->nr_too_old : &push->nr_failed);
}

static void send_window(struct push *push, const char *name, struct stored_window *window)
{
	struct error err;

	labels_set_all(&window->labels, &push->flags->given_labels);
	if (sender_send(push->sender, window, WINDOW_LIMIT_MS, &err) < 0)
		count_failure(push, name, &err);
	else
		push->nr_sent++;
}

static bool is_stuck(const struct push *push)
{
	return sender_get_tally(push->sender).is_stuck;
}

static int push_store(struct push *push, const char *dir, struct error *err)
{
	AUTO(history) struct history history = {};

	if (history_open(&history, dir, err) < 0)
		return error_remedy(err,
				    "give the daemon's --state-dir, as a user who may read it");
	vec_for_each(entry, &history.entries) {
		AUTO(stored_window) struct stored_window window = {};

		if (!is_in_range(push, entry->time_ns, entry->duration_ns))
			continue;
		if (history_load(&history, *entry, &window, err) < 0)
			count_failure(push, store_name_of(*entry).text, err);
		else
			send_window(push, store_name_of(*entry).text, &window);
		if (is_stuck(push)) {
			log_info("to go on from that window, give --since %" PRIu64,
				 (entry->time_ns + NS_PER_SEC - 1) / NS_PER_SEC);
			break;
		}
	}
	return 0;
}

/* A window has the labels that were in force when it was taken. Other files get today's. */
static int read_file(const struct push *push, const char *path, struct stored_window *window,
		     struct error *err)
{
	AUTO(profile_list) struct profile_list profiles = {};
	AUTO(bytes) struct bytes data = {};

	if (file_read(AT_FDCWD, strcmp(path, "-") != 0 ? path : "/dev/stdin", INPUT_MAX_BYTES,
		      &data, err) < 0)
		return error_code(err);
	if (stored_window_detect(data.items, data.len))
		return stored_window_decode(data.items, data.len, window, err);
	if (input_decode(&data, &profiles, err) < 0)
		return error_code(err);
	if (profiles.len != 1 || profiles.items[0]->kind == PROFILE_OTHER ||
	    !profiles.items[0]->time_ns)
		return error_msg(
			err, -ENOTSUP,
			"a server needs a start time and sample types that it knows; give a window, or pprof as smolder writes it");
	labels_set_all(&window->labels, &push->flags->config.labels);
	stored_window_add_profiles(window, profiles.items, profiles.len);
	profiles.len = 0;
	return 0;
}

static void push_path(struct push *push, const char *path, bool is_store)
{
	AUTO(stored_window) struct stored_window window = {};
	struct error err;

	if ((is_store ? push_store(push, path, &err) : read_file(push, path, &window, &err)) < 0)
		count_failure(push, path, &err);
	else if (!is_store && is_in_range(push, window.time_ns, window.duration_ns))
		send_window(push, path, &window);
}

static int summarize(const struct push *push)
{
	struct sender_tally tally = sender_get_tally(push->sender);

	if (!push->nr_sent && !push->nr_too_old && !push->nr_failed) {
		log_error("nothing was recorded in that range; widen --since and --until");
		return EXIT_FAILURE;
	}
	log_info("windows and files: %" PRIu64 " sent, %" PRIu64 " too old for the server, %" PRIu64
		 " failed; profiles: %" PRIu64 " accepted, %" PRIu64 " refused",
		 push->nr_sent, push->nr_too_old, push->nr_failed, tally.accepted, tally.refused);
	return push->nr_too_old || push->nr_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int push_all(const struct push_flags *flags)
{
	const struct delivery_options options = delivery_options_of(&flags->config);
	AUTO(sender) struct sender *sender = NULL;
	struct error err;
	struct stat st;

	if (sender_new(&options, &sender, &err) < 0) {
		log_error("%s", err.text);
		return EXIT_FAILURE;
	}

	struct push push = { flags, sender };

	if (!flags->paths.len)
		push_path(&push, flags->config.state_dir, true);
	vec_for_each(path, &flags->paths) {
		if (is_stuck(&push)) {
			log_info("%s and any files after it were not tried", *path);
			break;
		}
		push_path(&push, *path, stat(*path, &st) == 0 && S_ISDIR(st.st_mode));
	}
	return summarize(&push);
}

int push_run(char **argv)
{
	AUTO(push_flags) struct push_flags flags = {};
	struct error err;
	int code = push_flags_parse(&flags, argv, environ, &err);

	log_set_format(flags.config.log_format);
	if (code < 0) {
		log_error("%s", err.text);
		return EXIT_USAGE;
	}
	if (flags.wants_help) {
		help_print_command(query_command_row(*argv), stdout);
		return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
	}
	log_set_level(flags.config.log_level);
	return push_all(&flags);
}
