/* The name of an open file, for the calls that take no descriptor. */
#pragma once

#include <stdio.h>

struct fd_path {
	char text[40];
};

static inline struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/thread-self/fd/%d", fd);
	return path;
}
