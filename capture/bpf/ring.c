#include "capture/bpf/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/thread.h"

#define SPILL_EVERY_MS 20
#define MAX_SPILLED_BYTES ((size_t)32 << 20)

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

static void stop_spilling(struct ring *ring)
{
	if (!ring->is_spilling)
		return;
	eventfd_write(ring->stop_fd, 1);
	pthread_join(ring->spiller, NULL);
	cleanup_fd(&ring->stop_fd);
	ring->is_spilling = false;
}

void ring_fini(struct ring *ring)
{
	size_t page = (size_t)getpagesize();

	if (!ring->consumed)
		return;
	stop_spilling(ring);
	vec_fini(&ring->spilled);
	munmap(ring->consumed, page);
	munmap((void *)ring->produced, page + 2 * ring->size);
	*ring = (struct ring){};
}

uint64_t ring_end(const struct ring *ring)
{
	return __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);
}

static bool read_in_place(struct ring *ring, uint64_t end,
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

static void spill_record(void *ctx, const void *data, size_t len)
{
	struct bytes *spilled = ctx;
	uint64_t word = len;

	vec_append(spilled, &word, sizeof(word));
	vec_append(spilled, data, align_up(len, sizeof(word)));
}

static bool is_filling(const struct ring *ring)
{
	return ring_end(ring) - *ring->consumed > ring->size / 8;
}

static void spill_if_filling(struct ring *ring)
{
	if (is_filling(ring) &&
	    ring->spilled.len < memory_share(MAX_SPILLED_BYTES, SHARE_SPILLED_RING))
		read_in_place(ring, ring_end(ring), spill_record, &ring->spilled);
}

void ring_make_room(struct ring *ring)
{
	if (!ring->is_spilling)
		spill_if_filling(ring);
}

static void *spill(void *ctx)
{
	struct ring *ring = ctx;

	while (poll(&(struct pollfd){ ring->stop_fd, POLLIN }, 1, SPILL_EVERY_MS) <= 0)
		spill_if_filling(ring);
	return NULL;
}

/* If that fails, the ring may fill, and the losses are counted. */
void ring_start_spilling(struct ring *ring)
{
	if (ring->is_spilling)
		return;
	ring->stop_fd = eventfd(0, EFD_CLOEXEC);
	ring->is_spilling = ring->stop_fd >= 0 &&
			    thread_start(&ring->spiller, "smolder-spill", spill, ring) == 0;
	if (!ring->is_spilling)
		cleanup_fd(&ring->stop_fd);
}

bool ring_read(struct ring *ring, uint64_t end,
	       void (*take)(void *ctx, const void *data, size_t len), void *ctx)
{
	struct bytes *spilled = &ring->spilled;

	stop_spilling(ring);
	if (!spilled->len && !is_filling(ring))
		return read_in_place(ring, end, take, ctx);

	/*
	 * Working through a backlog is slow work too. What comes meanwhile waits for the next call.
	 */
	bool reached_end = read_in_place(ring, end, spill_record, spilled);
	size_t backlog = spilled->len;

	for (size_t at = 0; at < backlog; spill_if_filling(ring)) {
		const uint64_t *len = (const uint64_t *)(spilled->items + at);

		at += sizeof(*len) + align_up(*len, sizeof(*len));
		take(ctx, len + 1, *len);
	}
	spilled->len -= backlog;
	if (spilled->len)
		memmove(spilled->items, spilled->items + backlog, spilled->len);
	else
		vec_fini(spilled);
	return reached_end;
}
