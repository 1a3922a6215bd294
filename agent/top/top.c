#include "agent/top/top.h"

#include <signal.h>

#include "agent/commands/default_store.h"
#include "agent/top/private_daemon.h"
#include "agent/top/screen.h"
#include "agent/top/terminal.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "config/help.h"

#define TICK_MS 200
#define FIRST_SPAN_NS (10 * NS_PER_SEC)

struct top {
	struct config config;
	char *store; /* the daemon's */
	struct feed feed;
	struct private_daemon daemon;
};

static volatile sig_atomic_t must_stop;

static void cleanup_top(struct top *top)
{
	private_daemon_stop(&top->daemon);
	cleanup_feed(&top->feed);
	free(top->store);
	config_fini(&top->config);
}

static void note_signal(int number)
{
	must_stop = true;
}

/* Cuts @argv at "--". The settings file is the daemon's, and none of a capture's business. */
static int read_flags(struct config *config, char **argv, struct error *err)
{
	AUTO(strings) struct strings own = {};
	char **at = argv + 1;

	strings_add(&own, *argv);
	strings_add(&own, "--config=");
	for (; *at && strcmp(*at, "--") != 0; at++)
		strings_add(&own, *at);
	vec_push(&own, NULL);
	if (config_load(config, own.items, environ, err) < 0)
		return error_code(err);
	if (config->oneshot)
		return error_msg(err, -EINVAL, "top runs until you press q; leave out --oneshot");
	config->command = *at && at[1] ? at + 1 : NULL;
	*at = NULL;
	return 0;
}

static bool is_flag_given(const struct config *config, const struct setting *setting)
{
	return config->origins[setting - settings].source == CONFIG_FROM_FLAG;
}

static bool asks_for_capture(const struct config *config)
{
	settings_for_each(setting)
		if (is_flag_given(config, setting) && setting != settings_find("state-dir") &&
		    setting != settings_find("config"))
			return true;
	return config->command;
}

static int choose_source(struct top *top, char **flags, struct error *err)
{
	const struct config *config = &top->config;
	bool names_store = is_flag_given(config, settings_find("state-dir"));

	if (names_store && asks_for_capture(config))
		return error_msg(
			err, -EINVAL,
			"--state-dir reads a daemon's store, and the other flags start a capture; "
			"give one or the other");
	top->store = default_store_path(
		&(struct query){ .state_dir = names_store ? config->state_dir : NULL });
	top->feed = (struct feed){ top->store, FIRST_SPAN_NS };
	if (names_store && access(top->store, F_OK) < 0)
		return error_set(err, -errno, "open the store in %s", top->store);
	if (!asks_for_capture(config)) {
		if (feed_update(&top->feed, err) < 0)
			return error_remedy(err, "the store is for root and the group smolder");
		if (names_store || !feed_is_stale(&top->feed))
			return 0;
		cleanup_feed(&top->feed);
	}
	if (private_daemon_start(&top->daemon, config, flags, err) < 0)
		return error_code(err);
	top->feed = (struct feed){ top->daemon.state_dir, FIRST_SPAN_NS };
	return 0;
}

static char *describe_source(const struct top *top)
{
	bool is_scoped = config_is_scoped(&top->config) || rules_select(&top->config.rules);

	if (!top->daemon.state_dir)
		return xasprintf("the store in %s", top->store);
	return xasprintf("capturing %s", is_scoped ? "the chosen processes" : "every process");
}

static int watch(struct top *top, struct error *err)
{
	AUTO(screen) struct screen screen = { &top->feed };
	bool captures = top->daemon.state_dir;
	AUTO(free) char *source = describe_source(top);

	screen_update(&screen);
	for (int key = TERMINAL_NO_KEY; key != 'q' && !must_stop && isatty(STDIN_FILENO);
	     key = terminal_read_key(TICK_MS)) {
		if (key != TERMINAL_NO_KEY)
			screen_press(&screen, key);

		int code = screen.is_paused ? 0 : feed_update(&top->feed, err);

		if (code < 0 || (captures && private_daemon_tend(&top->daemon, err) < 0))
			return error_code(err);
		if (code)
			screen_update(&screen);
		screen_draw(&screen, source, top->daemon.last_line);
	}
	return 0;
}

int top_run(char **argv, struct error *err)
{
	static const int stops[] = { SIGINT, SIGTERM, SIGHUP };
	AUTO(top) struct top top = {};

	if (read_flags(&top.config, argv, err) < 0)
		return error_code(err);
	if (top.config.action == CONFIG_SHOW_HELP)
		help_print_command(commands_find("top"), stdout);
	if (top.config.action == CONFIG_SHOW_VERSION)
		config_print_version(stdout);
	if (top.config.action != CONFIG_RUN)
		return 0;
	if (terminal_check(err) < 0 || choose_source(&top, argv + 1, err) < 0)
		return error_code(err);
	for (size_t i = 0; i < ARRAY_SIZE(stops); i++)
		sigaction(stops[i], &(struct sigaction){ .sa_handler = note_signal }, NULL);
	if (terminal_open(err) < 0)
		return error_code(err);
	/* A warning would be written over the picture. */
	log_set_level(LOG_LEVEL_ERROR);

	int code = watch(&top, err);

	terminal_close();
	return code;
}
