/*
 * Scope-bound resources. AUTO(name) releases a variable with cleanup_name() when it leaves scope,
 * and TAKE() moves ownership out first. Initialize each AUTO variable where it is declared.
 */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define AUTO(name) __attribute__((cleanup(cleanup_##name)))

/* Makes AUTO(name) work for a `struct name *` that has a name_free(). */
#define DEFINE_AUTO(name)                                   \
	static inline void cleanup_##name(struct name **at) \
	{                                                   \
		name##_free(*at);                           \
	}

#define TAKE(ptr)                        \
	({                               \
		typeof(ptr) taken = ptr; \
		(ptr) = NULL;            \
		taken;                   \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* Closes *@fd if it is open and marks it closed. Keeps errno. */
static inline void cleanup_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(take_fd(fd));
	errno = saved;
}

static inline void cleanup_free(void *at)
{
	free(*(void **)at);
}

static inline void cleanup_file(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void cleanup_dir(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}
