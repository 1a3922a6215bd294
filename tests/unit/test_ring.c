#include "capture/bpf/ring.h"

#include <linux/bpf.h>

#include "tests/unit/check.h"

#define RING_SIZE 1024
#define RECORD_SIZE (BPF_RINGBUF_HDR_SZ + sizeof(uint64_t))

struct kernel {
	uint64_t consumed, produced, data[RING_SIZE / sizeof(uint64_t)];
	uint64_t nr_sent, nr_read;
};

static void send_records(struct kernel *kernel, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t *record = &kernel->data[kernel->produced % RING_SIZE / sizeof(uint64_t)];

		CHECK(kernel->produced - kernel->consumed + RECORD_SIZE <= RING_SIZE);
		record[0] = sizeof(uint64_t);
		record[1] = kernel->nr_sent++;
		kernel->produced += RECORD_SIZE;
	}
}

static void expect_next(void *ctx, const void *data, size_t len)
{
	struct kernel *kernel = ctx;

	CHECK_EQ(len, sizeof(uint64_t));
	CHECK_EQ(*(const uint64_t *)data, kernel->nr_read++);
}

TEST(ring_keeps_many_times_its_size_in_order_for_a_busy_reader_that_makes_room)
{
	struct kernel kernel = {};
	struct ring ring = { .size = RING_SIZE,
			     .consumed = &kernel.consumed,
			     .produced = &kernel.produced,
			     .data = (uint8_t *)kernel.data };

	for (int i = 0; i < 200; i++) {
		send_records(&kernel, check_random() % (RING_SIZE / 2 / RECORD_SIZE));
		ring_make_room(&ring);
	}
	send_records(&kernel, 1);
	CHECK(ring_read(&ring, ring_end(&ring), expect_next, &kernel));
	CHECK_EQ(kernel.nr_read, kernel.nr_sent);
	CHECK(!ring.spilled.items);
}
