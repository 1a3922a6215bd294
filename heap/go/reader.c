#include "heap/go/reader.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "process/read/target_memory.h"

#define PF_FORKNOEXEC 0x40
#define STAT_SPACES_TO_FLAGS 7

static int read_memory(void *ctx, const uint64_t *addrs, size_t count, size_t size, void *out)
{
	return target_memory_gather(((const struct go_reader *)ctx)->pid, addrs, count, size, out);
}

/* Until it runs exec, a child has its parent's records, and they must not count twice. */
static int identify(struct go_reader *reader, struct error *err)
{
	AUTO(bytes) struct bytes stat = {};
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/stat", reader->pid);
	if (file_read(AT_FDCWD, path, 4096, &stat, err) < 0)
		return error_code(err) == -ENOENT ? -ESRCH : error_code(err);

	const char *name = strchr((char *)stat.items, '('), *end = strrchr((char *)stat.items, ')');
	const char *field = end;

	for (int i = 0; field && i < STAT_SPACES_TO_FLAGS; i++)
		field = strchr(field + 1, ' ');
	if (!name || !field || end < name)
		return error_msg(err, -EBADMSG, "%s is malformed", path);
	if (strtoul(field, NULL, 10) & PF_FORKNOEXEC)
		return error_msg(err, -ECHILD, "it is a fork");
	memcpy(reader->comm, name + 1, MIN((size_t)(end - name - 1), sizeof(reader->comm) - 1));
	reader->identified = true;
	return 0;
}

static uint64_t thread_cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return timespec_to_ns(now);
}

void go_reader_run(struct go_reader *reader)
{
	uint64_t start_ns = thread_cpu_ns();

	reader->code = reader->identified ? 0 : identify(reader, &reader->err);
	if (reader->code == 0)
		reader->code = go_records_read(
			&reader->records, &(struct go_memory){ read_memory, reader }, &reader->err);
	reader->cpu_ns = thread_cpu_ns() - start_ns;
	reader->end_ns = clock_mono_ns();
}
