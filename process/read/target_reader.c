#include "process/read/target_reader.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "process/read/target_memory.h"

struct target_reader *target_reader_new(pid_t pid, uint64_t max_work)
{
	struct target_reader *r = xmalloc(sizeof(*r));

	r->pid = pid;
	r->failed = false;
	r->work_left = max_work;
	r->fetch = target_memory_read;
	target_reader_forget(r);
	return r;
}

void target_reader_forget(struct target_reader *r)
{
	memset(r->cached, 0, sizeof(r->cached));
}

static const uint8_t *page_at(struct target_reader *r, uint64_t page)
{
	size_t slot = hash_u64(page) % TARGET_READER_PAGES;

	if (r->work_left < TARGET_READER_FETCH_WORK)
		return NULL;
	r->work_left--;
	if (r->cached[slot] == page + 1)
		return r->pages[slot];
	r->work_left -= TARGET_READER_FETCH_WORK - 1;
	r->cached[slot] = r->fetch(r->pid, page, r->pages[slot], TARGET_READER_PAGE) ? page + 1 : 0;
	return r->cached[slot] ? r->pages[slot] : NULL;
}

bool target_read(struct target_reader *r, uint64_t addr, void *out, size_t size)
{
	for (size_t done = 0; done < size && !r->failed;) {
		size_t at = (addr + done) % TARGET_READER_PAGE;
		size_t len = MIN(size - done, TARGET_READER_PAGE - at);
		const uint8_t *page = page_at(r, addr + done - at);

		if (page)
			memcpy((uint8_t *)out + done, page + at, len);
		r->failed = !page;
		done += len;
	}
	if (r->failed)
		memset(out, 0, size);
	return !r->failed;
}

uint64_t target_uint(struct target_reader *r, uint64_t addr, size_t size)
{
	uint64_t value = 0;

	target_read(r, addr, &value, MIN(size, sizeof(value)));
	return value;
}

char *target_string(struct target_reader *r, uint64_t addr, char *out, size_t size)
{
	size_t len = 0;

	while (len + 1 < size && (out[len] = (char)target_u8(r, addr + len)))
		len++;
	out[len] = '\0';
	return out;
}
