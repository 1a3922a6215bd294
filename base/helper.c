#include "base/helper.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/file.h"

/* The settings come on the standard input, and the other descriptors from here on. */
#define FIRST_FD 3
#define MAX_SETTINGS_BYTES ((size_t)1 << 20)

static bool starts_with_any(const char *variable, const char *const *prefixes)
{
	for (; prefixes && *prefixes; prefixes++)
		if (strncasecmp(variable, *prefixes, strlen(*prefixes)) == 0)
			return true;
	return false;
}

/* The caller frees the list alone. */
static char **choose_variables(const char *const *prefixes)
{
	/* Without these, the program might not start as we did. */
	static const char *const always[] = { "LD_LIBRARY_PATH=", "ASAN_OPTIONS=", NULL };
	VEC(char *) chosen = {};

	for (char **variable = environ; *variable; variable++)
		if (starts_with_any(*variable, always) || starts_with_any(*variable, prefixes))
			vec_push(&chosen, *variable);
	/* Or each child of a helper would look up the same symbols again. */
	vec_push(&chosen, (char *)"LD_BIND_NOW=1");
	vec_push(&chosen, NULL);
	return chosen.items;
}

/* Moves them above all that are in play first, so that none lands on another. */
static void arrange_fds(posix_spawn_file_actions_t *actions, const struct helper_launch *launch,
			int settings_fd)
{
	int spare = MAX(settings_fd + 1, FIRST_FD + HELPER_MAX_FDS);

	for (size_t i = 0; i < launch->nr_fds; i++)
		spare = MAX(spare, launch->fds[i] + 1);
	for (int i = 0; i < (int)launch->nr_fds; i++)
		if (launch->fds[i] >= 0)
			posix_spawn_file_actions_adddup2(actions, launch->fds[i], spare + i);
	posix_spawn_file_actions_adddup2(actions, settings_fd, STDIN_FILENO);
	for (int i = 0; i < HELPER_MAX_FDS; i++) {
		if (i < (int)launch->nr_fds && launch->fds[i] >= 0)
			posix_spawn_file_actions_adddup2(actions, spare + i, FIRST_FD + i);
		else
			posix_spawn_file_actions_addclose(actions, FIRST_FD + i);
	}
}

int helper_launch(const struct helper_launch *launch, pid_t *pid, struct error *err)
{
	AUTO(fd) int settings_fd = memfd_create("smolder-settings", MFD_CLOEXEC);

	if (settings_fd < 0 || pwrite(settings_fd, launch->settings, launch->settings_size, 0) !=
				       (ssize_t)launch->settings_size)
		return error_set(err, -errno, "pass %s its settings", launch->name);

	AUTO(free) char **variables = choose_variables(launch->variables);
	char parent[16];
	char *const argv[] = { (char *)launch->name, parent, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all;

	snprintf(parent, sizeof(parent), "%d", getpid());
	posix_spawn_file_actions_init(&actions);
	arrange_fds(&actions, launch, settings_fd);
	/* A signal to the whole unit must not end it before it has chosen which to ignore. */
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

	/* This is still our own build after a package upgrade has replaced the file. */
	int code = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, argv, variables);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return code ? error_set(err, -code, "start %s", launch->name) : 0;
}

void helper_die_with(pid_t parent)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(1);
}

bool helper_begin(char **argv, const char *name, struct helper_start *out)
{
	if (!argv[0] || strcmp(argv[0], name) != 0 || !argv[1])
		return false;
	*out = (struct helper_start){ .parent = (pid_t)strtol(argv[1], NULL, 10) };
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_DUMPABLE, 0);
	helper_die_with(out->parent);
	for (int i = 0; i < HELPER_MAX_FDS; i++)
		out->fds[i] = fcntl(FIRST_FD + i, F_SETFD, FD_CLOEXEC) < 0 ? -1 : FIRST_FD + i;
	if (file_read_fd(STDIN_FILENO, MAX_SETTINGS_BYTES, &out->settings) < 0)
		_exit(1);
	return true;
}
