#include "capture/perf/perf_ring.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

#include "base/cleanup.h"
#include "capture/perf/perf_regs.h"
#include "capture/perf_event.h"

struct perf_event_attr perf_ring_attr(enum sample_kind kind, uint64_t period)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = kind == SAMPLE_CPU ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_PAGE_FAULTS,
		.sample_period = period,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
			       PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_STACK_USER,
		.sample_regs_user = PERF_REGS_MASK,
		/* The kernel takes off what the rest of the record needs. */
		.sample_stack_user = PERF_RECORD_BYTES - 8,
		.exclude_callchain_user = 1,
		.exclude_idle = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

int perf_ring_init(struct perf_ring *ring, int cpu, enum sample_kind kind, size_t size,
		   struct error *err)
{
	/* An event of our own thread, unlike one of the CPU, survives the CPU's going offline. */
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.use_clockid = 1,
					.clockid = CLOCK_MONOTONIC,
					.comm = 1,
					.watermark = 1,
					.wakeup_watermark = (uint32_t)(size / 4) };
	AUTO(fd) int fd = perf_open(&attr, 0, cpu);

	if (fd < 0)
		return perf_open_failed(fd, cpu, err);

	uint8_t *at = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (at == MAP_FAILED) {
		(void)error_set(err, -errno, "map the samples of CPU %d", cpu);
		return error_remedy(err, "raise kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK");
	}
	*ring = (struct perf_ring){ .fd = take_fd(&fd),
				    .cpu = cpu,
				    .kind = kind,
				    .size = size,
				    .control = (void *)at,
				    .data = at + getpagesize() };
	return 0;
}

void perf_ring_fini(struct perf_ring *ring)
{
	munmap(ring->control, getpagesize() + ring->size);
	close(ring->fd);
}

/* Records are aligned to 8 bytes, so one word never wraps. */
static const void *at_pos(const struct perf_ring *ring, uint64_t pos)
{
	return ring->data + (pos & (ring->size - 1));
}

static uint64_t next_word(const struct perf_ring *ring, uint64_t *pos)
{
	*pos += 8;
	return *(const uint64_t *)at_pos(ring, *pos - 8);
}

/* The layout is in perf_event_open(2). */
static void parse(const struct perf_ring *ring, uint64_t pos, struct perf_sample *sample)
{
	uint64_t ids = next_word(ring, &pos), regs[PERF_REGS_COUNT] = {};

	sample->pid = (uint32_t)ids;
	sample->tid = (uint32_t)(ids >> 32);
	sample->time_ns = next_word(ring, &pos);
	sample->event_id = next_word(ring, &pos);
	sample->nr_kernel = 0;
	for (uint64_t left = next_word(ring, &pos); left; left--) {
		uint64_t addr = next_word(ring, &pos);

		if (addr < PERF_CONTEXT_MAX && sample->nr_kernel < MAX_KERNEL_FRAMES)
			sample->kernel_frames[sample->nr_kernel++] = addr;
	}
	sample->abi = next_word(ring, &pos);
	for (size_t i = 0; sample->abi != PERF_SAMPLE_REGS_ABI_NONE && i < PERF_REGS_COUNT; i++)
		regs[i] = next_word(ring, &pos);
	perf_regs_to_cursor(regs, sample->nr_kernel, &sample->cursor);

	uint64_t room = next_word(ring, &pos);

	sample->stack_pos = pos;
	pos += room;
	sample->stack_len = room ? next_word(ring, &pos) : 0;
}

void perf_ring_read(struct perf_ring *ring,
		    void (*take)(void *ctx, struct perf_ring *ring,
				 const struct perf_sample *sample),
		    void *ctx)
{
	uint64_t end = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	struct perf_sample sample;

	for (uint64_t pos = ring->control->data_tail; pos < end;) {
		const struct perf_event_header *header = at_pos(ring, pos);

		if (header->type == PERF_RECORD_SAMPLE) {
			parse(ring, pos + sizeof(*header), &sample);
			take(ctx, ring, &sample);
		} else if (header->type == PERF_RECORD_LOST) {
			ring->lost += *(const uint64_t *)at_pos(ring, pos + sizeof(*header) + 8);
		}

		uint64_t used = __atomic_load_n(&ring->control->data_head, __ATOMIC_RELAXED) - pos;

		ring->was_full |= used + 2 * PERF_RECORD_BYTES > ring->size;
		pos += header->size;
		__atomic_store_n(&ring->control->data_tail, pos, __ATOMIC_RELEASE);
	}
}

void perf_ring_copy_stack(const struct perf_ring *ring, const struct perf_sample *sample,
			  struct bytes *out)
{
	size_t len = sample->stack_len & ~(size_t)7;
	size_t first = MIN(len, ring->size - (sample->stack_pos & (ring->size - 1)));

	vec_reserve(out, len);
	vec_append(out, at_pos(ring, sample->stack_pos), first);
	vec_append(out, ring->data, len - first);
}

/* Any record will do, and naming our thread while it runs on that CPU makes one. */
void perf_ring_flush_losses(const struct perf_ring *ring)
{
	char name[NAME_SIZE];
	cpu_set_t usual, only;

	if (!ring->was_full || prctl(PR_GET_NAME, name) < 0 ||
	    sched_getaffinity(0, sizeof(usual), &usual) < 0)
		return;
	CPU_ZERO(&only);
	CPU_SET(ring->cpu, &only);
	if (sched_setaffinity(0, sizeof(only), &only) < 0)
		return;
	prctl(PR_SET_NAME, name);
	sched_setaffinity(0, sizeof(usual), &usual);
}
