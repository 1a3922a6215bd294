#include "agent/invoker.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

static bool id_from_env(const char *name, uint32_t *id)
{
	const char *text = getenv(name);
	char *end;

	if (!text || !*text)
		return false;

	unsigned long value = strtoul(text, &end, 10);

	*id = (uint32_t)value;
	return !*end && value < UINT32_MAX;
}

struct invoker invoker_find(void)
{
	struct invoker invoker = {};

	invoker.via_sudo = geteuid() == 0 && id_from_env("SUDO_UID", &invoker.uid) &&
			   id_from_env("SUDO_GID", &invoker.gid) && invoker.uid != 0;
	return invoker;
}

int invoker_become(const struct invoker *invoker)
{
	const struct passwd *user = getpwuid(invoker->uid);

	if (user) {
		setenv("HOME", user->pw_dir, 1);
		setenv("USER", user->pw_name, 1);
		setenv("LOGNAME", user->pw_name, 1);
	}
	if ((user ? initgroups(user->pw_name, invoker->gid) : setgroups(0, NULL)) < 0 ||
	    setgid(invoker->gid) < 0 || setuid(invoker->uid) < 0)
		return -errno;
	return 0;
}
