#include <fcntl.h>

#include "agent/commands/library_copy.h"
#include "agent/commands/offline.h"
#include "agent/daemon.h"
#include "agent/delivery/push.h"
#include "agent/doctor/doctor.h"
#include "agent/helpers.h"
#include "agent/oneshot/oneshot.h"
#include "agent/output.h"
#include "agent/privileges.h"
#include "agent/top/top.h"
#include "capture/host.h"
#include "config/help.h"
#include "config/query.h"

#define EXIT_USAGE 2

static int fail(const struct error *err, int status)
{
	log_error("%s", err->text);
	return status;
}

/* Or a file that we open could take a closed stream's place, and get the messages meant for it. */
static void reserve_closed_streams(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
			return;
}

static int finish_stdout(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return EXIT_SUCCESS;
	log_error("cannot write stdout: %s; send it elsewhere", strerror(errno));
	return EXIT_FAILURE;
}

static int profile(struct config *config, char **argv)
{
	AUTO(targets) struct targets targets = {};
	AUTO(output) struct output stats_file = {};
	AUTO(bytes) struct bytes json = {};
	struct stats stats = {};
	struct error err;

	if (targets_init(&targets, config, &err) < 0 || host_check(&err) < 0 ||
	    (config->stats_path && output_init(&stats_file, config->stats_path, &err) < 0))
		return fail(&err, EXIT_FAILURE);
	/* A command would inherit the limit. */
	if (!config->command)
		privileges_lift_memlock();

	if (host_check_capabilities(&err) < 0)
		log_warn("%s", err.text);

	int status = config->oneshot ? oneshot_run(config, &targets, &stats) :
				       daemon_run(config, argv, &targets, &stats);

	if (!stats_file.path || !stats.windows)
		return status;
	stats_to_json(&stats, &json);
	return output_write(&stats_file, &json, &err) < 0 ? fail(&err, EXIT_FAILURE) : status;
}

/* The main help if @name is NULL or no subcommand. */
static int show_help(const char *name)
{
	if (name && commands_find(name))
		help_print_command(commands_find(name), stdout);
	else
		config_print_help(stdout);
	return finish_stdout();
}

static int copy_heap_library(int argc, char **argv)
{
	struct error err;

	if (argc && (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0))
		return show_help("copy-heap-library");
	if (argc != 1 || !*argv[0] || *argv[0] == '-') {
		log_error("give one directory: smolder copy-heap-library DIR");
		return EXIT_USAGE;
	}
	return library_copy(argv[0], &err) < 0 ? fail(&err, EXIT_FAILURE) : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	AUTO(config) struct config config = {};
	struct error err;

	helpers_run_if_asked(argv);
	reserve_closed_streams();
	if (argc > 1 && strcmp(argv[1], "help") == 0)
		return show_help(argv[2]);
	if (argc > 1 && strcmp(argv[1], "check-config") == 0)
		return config_check(argv + 1, environ, stdout, &err) < 0 ? fail(&err, EXIT_USAGE) :
									   finish_stdout();
	if (argc > 1 && strcmp(argv[1], "push") == 0)
		return push_run(argv + 1);
	if (argc > 1 && strcmp(argv[1], "top") == 0)
		return top_run(argv + 1, &err) < 0 ? fail(&err, EXIT_USAGE) : finish_stdout();
	if (argc > 1 && query_command_row(argv[1]))
		return offline_run(argv + 1);
	if (argc > 1 && strcmp(argv[1], "copy-heap-library") == 0)
		return copy_heap_library(argc - 2, argv + 2);

	bool is_doctor = argc > 1 && strcmp(argv[1], "doctor") == 0;
	int code = config_load(&config, argv + is_doctor, environ, &err);

	log_set_format(config.log_format);
	if (code < 0)
		return fail(&err, EXIT_USAGE);
	log_set_level(config.log_level);
	if (config.action == CONFIG_RUN && is_doctor)
		return doctor_run(&config) ? finish_stdout() : EXIT_FAILURE;
	if (config.action == CONFIG_RUN)
		return profile(&config, argv);
	if (config.action == CONFIG_SHOW_HELP)
		return show_help(argv[1]);
	config_print_version(stdout);
	return finish_stdout();
}
