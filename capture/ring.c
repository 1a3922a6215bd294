#include "capture/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

/* Documentation/bpf/ringbuf.rst: a page for each position, then the data twice over. */
int ring_init(struct ring *ring, int map_fd, size_t size, struct error *err)
{
	size_t page = (size_t)getpagesize();
	void *consumed = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);

	if (consumed == MAP_FAILED)
		return error_set(err, -errno, "map the ring buffer");

	uint8_t *produced = mmap(NULL, page + 2 * size, PROT_READ, MAP_SHARED, map_fd, (off_t)page);

	if (produced == MAP_FAILED) {
		(void)error_set(err, -errno, "map the ring buffer");
		munmap(consumed, page);
		return error_code(err);
	}
	/* The ring holds other processes' stacks, which no child of ours should see. */
	madvise(consumed, page, MADV_DONTFORK);
	madvise(produced, page + 2 * size, MADV_DONTFORK);
	*ring = (struct ring){ map_fd, size, consumed, (void *)produced, produced + page };
	return 0;
}

void ring_fini(struct ring *ring)
{
	size_t page = (size_t)getpagesize();

	if (!ring->consumed)
		return;
	munmap(ring->consumed, page);
	munmap((void *)ring->produced, page + 2 * ring->size);
	*ring = (struct ring){};
}

uint64_t ring_end(const struct ring *ring)
{
	return __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);
}

bool ring_read(struct ring *ring, uint64_t end,
	       void (*take)(void *ctx, const void *data, size_t len), void *ctx)
{
	for (uint64_t pos = *ring->consumed; pos < end;) {
		const uint8_t *record = ring->data + (pos & (ring->size - 1));
		uint32_t header = __atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE);
		uint32_t len = header & ~(BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT);

		if (header & BPF_RINGBUF_BUSY_BIT)
			return false;
		if (!(header & BPF_RINGBUF_DISCARD_BIT))
			take(ctx, record + BPF_RINGBUF_HDR_SZ, len);
		pos += align_up(BPF_RINGBUF_HDR_SZ + len, 8);
		__atomic_store_n(ring->consumed, pos, __ATOMIC_RELEASE);
	}
	return true;
}
