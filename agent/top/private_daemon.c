#include "agent/top/private_daemon.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/wait.h>

#include "agent/tuning.h"
#include "base/alloc.h"
#include "base/text.h"
#include "store/names.h"

#define LOG_PREFIX "smolder: "

static void silence(int fd)
{
	AUTO(fd) int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	dup2(null, fd);
}

/* The screen is ours, so the command gets none of our streams. */
static int fork_command(struct private_daemon *daemon, const struct config *config,
			struct error *err)
{
	AUTO(free) char *library = tuning_command_library(config);
	struct invoker invoker = invoker_find();
	const struct command_options options = {
		config->command, invoker.via_sudo ? &invoker : NULL,
		.heap_library = config_wants(config, PROFILE_MEMORY) ? library : NULL,
		.heap_sample_bytes = config->heap_sample_bytes
	};
	int saved[STDERR_FILENO + 1];

	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		silence(fd);
	}

	int code = command_fork(&daemon->command, &options, err);

	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		dup2(saved[fd], fd);
		close(saved[fd]);
	}
	return code;
}

/* The user's flags override the first of ours, and not the last. */
static void list_arguments(const struct private_daemon *daemon, char **flags, struct strings *out)
{
	static const char *const first[] = {
		"smolder",	  "--config=",		 "--interval=1s",   "--frequency=99",
		"--store-age=6m", "--store-size=128MiB", "--log-level=warn"
	};
	static const char *const last[] = { "--url=", "--listen=", "--log-format=text" };

	for (size_t i = 0; i < ARRAY_SIZE(first); i++)
		strings_add(out, first[i]);
	for (; *flags; flags++)
		strings_add(out, *flags);
	for (size_t i = 0; i < ARRAY_SIZE(last); i++)
		strings_add(out, last[i]);
	vec_push(out, xasprintf("--state-dir=%s", daemon->state_dir));
	if (daemon->command.pid)
		vec_push(out, xasprintf("--pid=%d", daemon->command.pid));
	vec_push(out, NULL);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

/* A parent-death signal would not do: the kernel clears it when the daemon changes its group. */
static _Noreturn void supervise(const struct private_daemon *daemon, char **argv, int lifeline_fd,
				int log_fd)
{
	AUTO(free) char *self = realpath("/proc/self/exe", NULL);
	char byte;

	setsid();
	silence(STDIN_FILENO);
	silence(STDOUT_FILENO);
	silence(STDERR_FILENO);
	if (daemon->command.pid)
		close(daemon->command.channel);

	pid_t pid = fork();

	if (pid == 0) {
		dup2(log_fd, STDERR_FILENO);
		execv(self ?: "/proc/self/exe", argv);
		_exit(EXIT_FAILURE);
	}
	close(log_fd);
	while (read(lifeline_fd, &byte, 1) < 0 && errno == EINTR)
		continue;
	if (pid > 0 && kill(pid, SIGTERM) == 0)
		waitpid(pid, NULL, 0);
	nftw(daemon->state_dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	_exit(EXIT_SUCCESS);
}

int private_daemon_start(struct private_daemon *daemon, const struct config *config, char **flags,
			 struct error *err)
{
	AUTO(free) char *dir = xasprintf("%s/smolder-top-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	AUTO(strings) struct strings argv = {};
	int lifeline[2], log[2];

	if (!mkdtemp(dir))
		return error_set(err, -errno, "create %s; set TMPDIR to a writable directory", dir);
	*daemon = (struct private_daemon){ TAKE(dir), .lifeline_fd = -1, .log_fd = -1 };
	if (config->command && fork_command(daemon, config, err) < 0)
		return error_code(err);
	if (pipe2(lifeline, O_CLOEXEC) < 0 || pipe2(log, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_set(err, -errno, "create a pipe");
	list_arguments(daemon, flags, &argv);
	daemon->lifeline_fd = lifeline[1];
	daemon->log_fd = log[0];
	daemon->supervisor = fork();
	if (daemon->supervisor == 0) {
		close(lifeline[1]);
		supervise(daemon, argv.items, lifeline[0], log[1]);
	}
	cleanup_fd(&lifeline[0]);
	cleanup_fd(&log[1]);
	return daemon->supervisor < 0 ? error_set(err, -errno, "start the capture") : 0;
}

static void take_log(struct private_daemon *daemon, const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		size_t used = strlen(daemon->unfinished);

		if (text[i] == '\n') {
			size_t skipped = text_starts_with(daemon->unfinished, LOG_PREFIX) ?
						 strlen(LOG_PREFIX) :
						 0;

			memcpy(daemon->last_line, daemon->unfinished + skipped, used - skipped + 1);
			memset(daemon->unfinished, 0, used);
		} else if (used + 1 < sizeof(daemon->unfinished)) {
			daemon->unfinished[used] = text[i];
		}
	}
}

int private_daemon_tend(struct private_daemon *daemon, struct error *err)
{
	AUTO(free) char *windows = xasprintf("%s/" STORE_WINDOWS_DIR, daemon->state_dir);
	char text[PRIVATE_DAEMON_LOG_BYTES];
	ssize_t got;

	while ((got = read(daemon->log_fd, text, sizeof(text))) > 0)
		take_log(daemon, text, (size_t)got);
	if (got == 0)
		return error_msg(err, -ECHILD, "the capture has stopped: %s", daemon->last_line);
	/* The daemon opens its store once it is sampling. */
	if (daemon->command.pid && !daemon->has_command_started && access(windows, F_OK) == 0) {
		daemon->has_command_started = true;
		return command_exec(&daemon->command, false, err);
	}
	if (daemon->has_command_started && command_reap(&daemon->command))
		snprintf(daemon->last_line, sizeof(daemon->last_line),
			 "%.200s has exited, with status %d", daemon->command.name,
			 daemon->command.status);
	return 0;
}

void private_daemon_stop(struct private_daemon *daemon)
{
	if (!daemon->state_dir)
		return;
	if (daemon->has_command_started && !command_reap(&daemon->command))
		kill(daemon->command.pid, SIGTERM);
	command_fini(&daemon->command);
	cleanup_fd(&daemon->lifeline_fd);
	if (daemon->supervisor > 0)
		waitpid(daemon->supervisor, NULL, 0);
	else
		rmdir(daemon->state_dir);
	cleanup_fd(&daemon->log_fd);
	free(TAKE(daemon->state_dir));
}
