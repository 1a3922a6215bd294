#include "heap/library/library.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/file.h"
#include "process/procfs.h"

#define MAX_LIBRARY_BYTES ((size_t)1 << 20)

char *library_find(void)
{
	static const char *const places[] = { ".", "../lib/smolder" };
	char program[PATH_MAX] = "";

	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		return NULL;

	const char *dir = dirname(program);

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		AUTO(free) char *path = xasprintf("%s/%s/%s", dir, places[i], LIBRARY_FILE);
		char *real = realpath(path, NULL);

		if (real)
			return real;
	}
	return NULL;
}

unsigned int library_switch_for(uint64_t mean_bytes)
{
	return MIN(63 - (unsigned int)__builtin_clzll(mean_bytes | 1), LIBRARY_RATE_SWITCHES - 1);
}

/* The offset of a marker that has @size bytes from its start, or 0. */
static size_t find_marker(const struct bytes *file, const char *marker, size_t size)
{
	const uint8_t *at = memmem(file->items, file->len, marker, LIBRARY_MARKER_SIZE);

	return at && size <= (size_t)(file->items + file->len - at) ? (size_t)(at - file->items) :
								      0;
}

static bool is_site(const struct bytes *file, size_t at)
{
	return memcmp(file->items + at, &(uint32_t){ ARCH_IDLE_INSN }, ARCH_IDLE_INSN_SIZE) == 0;
}

int library_plan(int fd, const void *input, struct probe_plan *plan, struct error *err)
{
	unsigned int chosen = *(const unsigned int *)input;
	AUTO(bytes) struct bytes file = {};
	int code = file_read_fd(fd, MAX_LIBRARY_BYTES, &file);

	if (code < 0 && code != -EFBIG)
		return error_set(err, code, "read it");

	size_t sites =
		find_marker(&file, LIBRARY_SITES_MARKER,
			    LIBRARY_SWITCH_SITES + LIBRARY_NR_SWITCHES * ARCH_IDLE_INSN_SIZE);
	size_t switches =
		find_marker(&file, LIBRARY_SWITCHES_MARKER, sizeof(struct library_switches));
	size_t event_site = sites + LIBRARY_EVENT_SITE,
	       switch_site = sites + LIBRARY_SWITCH_SITES + (size_t)chosen * ARCH_IDLE_INSN_SIZE;

	if (!sites || !switches || !is_site(&file, event_site) || !is_site(&file, switch_site))
		return error_msg(err, -ENOEXEC,
				 "it is not a version of the library that we know; "
				 "use the one that came with this smolder");
	uprobe_sites_add(&plan->plain, event_site, (union heap_site){ .call = HEAP_LIBRARY }.cookie,
			 0);
	uprobe_sites_add(&plan->plain, switch_site, 0,
			 switches + offsetof(struct library_switches, on) + chosen * sizeof(__u16));
	return 0;
}

static void note_if_user(void *users, pid_t pid)
{
	if (procfs_maps_mention(pid, LIBRARY_NAME))
		vec_push((struct library_users *)users, pid);
}

void library_find_users(struct library_users *users)
{
	procfs_for_each_pid(note_if_user, users);
}
