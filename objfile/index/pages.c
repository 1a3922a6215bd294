#include "objfile/index/pages.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "base/vec.h"

struct range {
	const void *start;
	size_t size;
};

static struct pages {
	atomic_flag busy; /* for the rest. A signal handler cannot wait, so it is no mutex. */
	VEC(struct range) ranges;
	uint64_t tracked_bytes, limit_bytes;
	uint64_t floor_bytes; /* what was resident without them */
	int resident_fd;
} pages;

static void lock(void)
{
	while (atomic_flag_test_and_set(&pages.busy))
		;
}

static void unlock(void)
{
	atomic_flag_clear(&pages.busy);
}

void pages_track(const void *start, size_t size)
{
	lock();
	vec_push(&pages.ranges, (struct range){ start, size });
	pages.tracked_bytes += size;
	unlock();
}

void pages_forget(const void *start)
{
	lock();
	for (size_t i = pages.ranges.len; i-- > 0;) {
		if (pages.ranges.items[i].start != start)
			continue;
		pages.tracked_bytes -= pages.ranges.items[i].size;
		pages.ranges.items[i] = pages.ranges.items[--pages.ranges.len];
		break;
	}
	unlock();
}

static void release_locked(void)
{
	vec_for_each(range, &pages.ranges)
		madvise((void *)range->start, range->size, MADV_DONTNEED);
	if (pages.limit_bytes)
		pages.floor_bytes = memory_read_resident(pages.resident_fd).mapped_bytes;
}

void pages_release(void)
{
	lock();
	release_locked();
	unlock();
}

void pages_set_limit(uint64_t bytes)
{
	lock();
	if (!pages.limit_bytes)
		pages.resident_fd = memory_open_resident();
	pages.limit_bytes = bytes;
	release_locked();
	unlock();
}

void pages_check(void)
{
	if (atomic_flag_test_and_set(&pages.busy))
		return;
	if (pages.limit_bytes && pages.tracked_bytes > pages.limit_bytes &&
	    memory_read_resident(pages.resident_fd).mapped_bytes >
		    pages.floor_bytes + pages.limit_bytes)
		release_locked();
	unlock();
}

void pages_start_afresh(void)
{
	pages = (struct pages){};
}
