/*
 * Reads /proc/PID/maps a line at a time, since one can have tens of megabytes. Each read takes the
 * process's memory lock, and so can block.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/compiler.h"

/* A range of a process's memory, and the file behind it if there is one. */
struct vma {
	uint64_t start, end, file_off, ino;
	uint32_t dev_major, dev_minor;
	bool is_writable, is_code;
	const char *path; /* or a name in brackets, or ""; it points into the line */
};

/* One that could not be opened reads as empty. */
struct maps_file {
	FILE *stream;
	char *line;
	size_t size;
};

/* @path is relative to @dir_fd. */
MUST_CHECK struct maps_file maps_file_open(int dir_fd, const char *path);
MUST_CHECK struct maps_file maps_file_of(pid_t pid);
/* False at the end. The path lasts until the next call. */
bool maps_file_next(struct maps_file *maps, struct vma *out);
void maps_file_fini(struct maps_file *maps);

/* @line has no newline. False if it is malformed. */
bool maps_parse_line(const char *line, struct vma *out);

static inline void cleanup_maps_file(struct maps_file *maps)
{
	maps_file_fini(maps);
}
