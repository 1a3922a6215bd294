#include "objfile/files/vma.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/reader.h"

bool vma_find_own(uintptr_t address, struct vma *out)
{
	AUTO(maps_file) struct maps_file maps = maps_file_open(AT_FDCWD, "/proc/thread-self/maps");

	while (maps_file_next(&maps, out)) {
		out->path = "";
		if (out->start <= address && address < out->end)
			return true;
	}
	return false;
}

bool vma_probe_proc(int fd, struct vma *out)
{
	void *probe = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);

	if (probe == MAP_FAILED)
		return false;

	bool found = vma_find_own((uintptr_t)probe, out);

	munmap(probe, 1);
	return found;
}

static bool find_mmap_record(struct reader records, uintptr_t address, struct vma *out)
{
	while (reader_left(&records)) {
		uint32_t type = reader_u32(&records);

		reader_u16(&records); /* misc */

		struct reader body = reader_sub(&records, reader_u16(&records) -
								  sizeof(struct perf_event_header));

		reader_u64(&body); /* pid and tid */
		out->start = reader_u64(&body);
		out->end = out->start + reader_u64(&body);
		reader_u64(&body); /* offset */
		out->dev_major = reader_u32(&body);
		out->dev_minor = reader_u32(&body);
		out->ino = reader_u64(&body);
		if (type == PERF_RECORD_MMAP2 && !body.failed && out->start == address)
			return true;
	}
	return false;
}

bool vma_probe_perf(int fd, struct vma *out)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.mmap_data = 1,
		.mmap2 = 1,
	};
	AUTO(fd)
	int event = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	size_t page = (size_t)getpagesize(), data_size = 2 * page; /* room for the longest path */

	if (event < 0)
		return false;

	struct perf_event_mmap_page *ring =
		mmap(NULL, page + data_size, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);

	if (ring == MAP_FAILED)
		return false;

	void *probe = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	bool found = false;

	if (probe != MAP_FAILED) {
		uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);

		found = find_mmap_record(reader_of((char *)ring + page, MIN(head, data_size)),
					 (uintptr_t)probe, out);
		munmap(probe, 1);
	}
	munmap(ring, page + data_size);
	return found;
}
