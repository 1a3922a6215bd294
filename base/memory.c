#include "base/memory.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compiler.h"

#define RECOUNT_BYTES ((size_t)256 << 10)
/* Nothing tells us of a free, so a count that is this old does not refuse anything. */
#define RECOUNT_NS (5 * NS_PER_MS)

static uint64_t allowance;
static int resident_fd = -1;
static _Atomic uint64_t counted_bytes, counted_ns, allocated_since, held_bytes;

int memory_open_resident(void)
{
	return open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
}

struct memory_resident memory_read_resident(int fd)
{
	enum {
		SIZE,
		RESIDENT,
		SHARED,
		TEXT,
		LIBRARIES,
		DATA,
		NR_FIELDS
	};
	uint64_t pages[NR_FIELDS] = {}, page = (uint64_t)getpagesize();
	char text[128];
	ssize_t len = pread(fd, text, sizeof(text), 0);

	for (ssize_t at = 0, field = 0; at < len && field < NR_FIELDS; at++) {
		if (text[at] == ' ')
			field++;
		else
			pages[field] = pages[field] * 10 + (uint64_t)(text[at] - '0');
	}
	return (struct memory_resident){ (pages[RESIDENT] - pages[SHARED]) * page,
					 pages[SHARED] * page, pages[SIZE] * page,
					 pages[DATA] * page };
}

static void recount(void)
{
	allocated_since = 0;
	counted_bytes = memory_read_resident(resident_fd).own_bytes;
	counted_ns = clock_mono_ns();
}

void memory_set_allowance(uint64_t bytes)
{
	allowance = bytes;
	if (!bytes)
		return;
	if (resident_fd < 0)
		resident_fd = memory_open_resident();
	recount();
}

uint64_t memory_share(uint64_t most, enum memory_share share)
{
	return allowance ? MIN(most, allowance / share) : most;
}

void memory_note_allocation(void *block)
{
	if (allowance)
		allocated_since += malloc_usable_size(block);
}

void memory_note_held(int64_t bytes)
{
	held_bytes += (uint64_t)bytes;
}

static uint64_t room_as_counted(enum memory_use use)
{
	uint64_t limit = allowance / 100 * use, used = counted_bytes + allocated_since + held_bytes;

	return limit - MIN(used, limit);
}

bool memory_has_room(enum memory_use use, uint64_t bytes)
{
	/* Far from the limit, even counting all that has been freed again does not reach it. */
	if (!allowance || room_as_counted(use) > bytes)
		return true;
	if (allocated_since >= RECOUNT_BYTES || clock_mono_ns() - counted_ns >= RECOUNT_NS)
		recount();
	return room_as_counted(use) > bytes;
}

void memory_trim(void)
{
	malloc_trim(0);
	if (allowance)
		recount();
}
