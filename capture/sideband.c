#include "capture/sideband.h"

#include <bpf/libbpf.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/reader.h"
#include "base/vec.h"
#include "capture/perf_event.h"

#define BUFFER_BYTES ((size_t)128 * 1024)
/* One that has overflowed grows to its share of this, within bounds. */
#define GROWN_BYTES_IN_ALL ((size_t)16 << 20)
#define LEAST_GROWN_BYTES (2 * BUFFER_BYTES)
#define MOST_GROWN_BYTES ((size_t)2 << 20)
#define MAX_RECORD (PATH_MAX + 256)

struct buffer {
	int cpu, fd;
	size_t size; /* of data; a power of two */
	bool overflowed;
	bool loss_known; /* the kernel's next word of a loss is no news */
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	uint64_t last_ns; /* of its latest record */
};

/* A record that has been copied out, and waits for its turn. */
struct queued {
	uint64_t time_ns;
	size_t at; /* in sideband.records */
};

struct sideband {
	struct sideband_options options;
	VEC(struct buffer) buffers;
	int epoll_fd;
	uint32_t nr_cpus;
	uint64_t drained_ns, overflows, cpus_checked_ns;
	struct bytes records;
	VEC(struct queued) queue;
};

DEFINE_AUTO(sideband)

static size_t mapped_size(size_t size)
{
	return (size_t)getpagesize() + size;
}

static int add_buffer(struct sideband *sideband, int cpu, size_t size, struct error *err)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.sample_type = PERF_SAMPLE_TIME,
					.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
					.sample_id_all = 1,
					.use_clockid = 1,
					.clockid = CLOCK_MONOTONIC,
					.mmap = 1,
					.mmap2 = 1,
					.comm = 1,
					.comm_exec = 1,
					.task = 1,
					.watermark = 1,
					.wakeup_watermark =
						sideband->options.is_lazy ? BUFFER_BYTES / 4 : 1 };
	AUTO(fd) int fd = -1;

	if (perf_open_on_cpu(&attr, cpu, &fd, err) < 0)
		return error_code(err);
	if (fd < 0)
		return 0;
	if (epoll_ctl(sideband->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN }) < 0)
		return error_set(err, -errno, "watch the process events of CPU %d", cpu);

	uint8_t *at = mmap(NULL, mapped_size(size), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (at == MAP_FAILED) {
		(void)error_set(err, -errno, "map the process events of CPU %d", cpu);
		return error_remedy(err, "raise kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK");
	}
	vec_push(&sideband->buffers, (struct buffer){ .cpu = cpu,
						      .fd = take_fd(&fd),
						      .size = size,
						      .control = (void *)at,
						      .data = at + getpagesize() });
	return 0;
}

int sideband_start(const struct sideband_options *options, struct sideband **out, struct error *err)
{
	int nr_cpus = libbpf_num_possible_cpus();

	if (nr_cpus <= 0)
		return error_set(err, nr_cpus,
				 "count the CPUs in /sys/devices/system/cpu/possible");

	AUTO(sideband) struct sideband *sideband = xcalloc(1, sizeof(*sideband));

	sideband->options = *options;
	sideband->nr_cpus = (uint32_t)nr_cpus;
	sideband->cpus_checked_ns = clock_mono_ns();
	sideband->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (sideband->epoll_fd < 0)
		return error_set(err, -errno, "create an epoll descriptor");
	for (int cpu = 0; cpu < nr_cpus; cpu++)
		if (add_buffer(sideband, cpu, BUFFER_BYTES, err) < 0)
			return error_code(err);
	*out = TAKE(sideband);
	return 0;
}

static void buffer_fini(struct buffer *buffer)
{
	memory_note_held(-(int64_t)(buffer->size - BUFFER_BYTES));
	munmap(buffer->control, mapped_size(buffer->size));
	close(buffer->fd);
}

/* An event's clock stands still for good once its CPU has been offline. */
static bool is_alive(struct buffer *buffer)
{
	uint64_t before[2], after[2]; /* the count, and the time enabled */

	return read(buffer->fd, before, sizeof(before)) == sizeof(before) &&
	       read(buffer->fd, after, sizeof(after)) == sizeof(after) && after[1] != before[1];
}

static void tell_of_loss(const struct sideband_options *options, uint64_t from_ns,
			 uint64_t until_ns)
{
	processes_lost_events(options->processes, from_ns, until_ns);
	if (options->thread_changed)
		options->thread_changed(options->ctx, &(struct thread_event){ THREAD_EVENTS_LOST });
}

bool sideband_add_new_cpus(struct sideband *sideband)
{
	AUTO(free) bool *covered = xcalloc(sideband->nr_cpus, sizeof(*covered));
	uint64_t since_ns = sideband->cpus_checked_ns;
	size_t kept = 0;
	struct error err;

	sideband_drain(sideband);
	sideband->cpus_checked_ns = sideband->drained_ns;
	vec_for_each(buffer, &sideband->buffers) {
		covered[buffer->cpu] = is_alive(buffer);
		if (covered[buffer->cpu])
			sideband->buffers.items[kept++] = *buffer;
		else
			buffer_fini(buffer);
	}
	sideband->buffers.len = kept;
	for (int cpu = 0; cpu < (int)sideband->nr_cpus; cpu++)
		if (!covered[cpu] && add_buffer(sideband, cpu, BUFFER_BYTES, &err) < 0)
			log_warn("%s", err.text);
	if (sideband->buffers.len == kept)
		return false;
	tell_of_loss(&sideband->options, since_ns, clock_mono_ns());
	return true;
}

void sideband_free(struct sideband *sideband)
{
	if (!sideband)
		return;
	vec_for_each(buffer, &sideband->buffers)
		buffer_fini(buffer);
	vec_fini(&sideband->buffers);
	vec_fini(&sideband->records);
	vec_fini(&sideband->queue);
	cleanup_fd(&sideband->epoll_fd);
	free(sideband);
}

int sideband_fd(const struct sideband *sideband)
{
	return sideband->epoll_fd;
}

/* Records are aligned to 8 bytes, so one word never wraps. */
static const void *word_at(const struct buffer *buffer, uint64_t pos)
{
	return buffer->data + pos % buffer->size;
}

static void note_loss(struct buffer *buffer, uint64_t *lost_from_ns)
{
	*lost_from_ns = MIN(*lost_from_ns, buffer->last_ns);
	buffer->overflowed = true;
}

/*
 * Queues the records from before @now_ns, and returns how many bytes were waiting. Later ones stay,
 * since what caused them may not have reached another CPU's buffer when we read that.
 */
static size_t take_records(struct sideband *sideband, struct buffer *buffer, uint64_t now_ns,
			   uint64_t *lost_from_ns)
{
	uint64_t head = __atomic_load_n(&buffer->control->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = buffer->control->data_tail;
	size_t waiting = head - tail;

	while (tail < head) {
		const struct perf_event_header *header = word_at(buffer, tail);
		uint64_t time_ns = *(const uint64_t *)word_at(buffer, tail + header->size - 8);
		size_t first = MIN(header->size, buffer->size - tail % buffer->size);

		if (time_ns >= now_ns)
			break;
		if (header->type == PERF_RECORD_LOST && !buffer->loss_known)
			note_loss(buffer, lost_from_ns);
		buffer->loss_known = false;
		vec_push(&sideband->queue, (struct queued){ time_ns, sideband->records.len });
		vec_append(&sideband->records, header, first);
		vec_append(&sideband->records, buffer->data, header->size - first);
		buffer->last_ns = time_ns;
		tail += header->size;
	}
	/* The kernel tells of a loss only with its next record, which may be long in coming. */
	if (waiting > buffer->size - MAX_RECORD) {
		note_loss(buffer, lost_from_ns);
		buffer->loss_known = true;
	}
	__atomic_store_n(&buffer->control->data_tail, tail, __ATOMIC_RELEASE);
	return waiting;
}

static void deliver_mmap(struct processes *processes, pid_t pid, struct reader *r, uint64_t time_ns)
{
	struct mapping_info info = { .mapped_ns = time_ns };

	info.start = reader_u64(r);
	info.end = info.start + reader_u64(r);
	info.file_off = reader_u64(r);
	info.dev_major = reader_u32(r);
	info.dev_minor = reader_u32(r);
	info.ino = reader_u64(r);
	info.ino_generation = reader_u64(r);
	reader_take(r, 8); /* protection and flags */

	const char *path = reader_str(r);

	if (path && (int64_t)info.end > 0)
		processes_mmap(processes, pid, &info, path);
}

/* The layouts are in perf_event_open(2). */
static void deliver(struct processes *processes, const struct perf_event_header *header,
		    uint64_t time_ns)
{
	struct reader r = reader_of(header + 1, header->size - sizeof(*header));
	pid_t pid = (pid_t)reader_u32(&r), second = (pid_t)reader_u32(&r);

	if (header->type == PERF_RECORD_MMAP2)
		deliver_mmap(processes, pid, &r, time_ns);
	else if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC))
		processes_exec(processes, pid, time_ns);
	else if (header->type == PERF_RECORD_FORK && (pid_t)reader_u32(&r) == pid)
		processes_fork(processes, pid, second, time_ns);
	else if (header->type == PERF_RECORD_EXIT && (pid_t)reader_u32(&r) == pid)
		processes_leader_exit(processes, pid, time_ns);
}

static void deliver_to_threads(const struct sideband_options *options,
			       const struct perf_event_header *header, uint64_t time_ns)
{
	struct reader r = reader_of(header + 1, header->size - sizeof(*header));
	struct thread_event event = { .pid = (pid_t)reader_u32(&r), .time_ns = time_ns };

	if (header->type == PERF_RECORD_COMM) {
		event.type = THREAD_NAMED;
		event.tid = (pid_t)reader_u32(&r);
		event.name = reader_str(&r);
	} else if (header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT) {
		event.type = header->type == PERF_RECORD_FORK ? THREAD_FORKED : THREAD_EXITED;
		event.parent_pid = (pid_t)reader_u32(&r);
		event.tid = (pid_t)reader_u32(&r);
		event.parent_tid = (pid_t)reader_u32(&r);
	}
	if (event.tid && !r.failed)
		options->thread_changed(options->ctx, &event);
}

static int by_time(const void *left, const void *right)
{
	const struct queued *a = left, *b = right;

	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->at, b->at);
}

/*
 * After a loss every process is read again, and on a busy host that work causes the next loss. A
 * buffer cannot be replaced without losing records, but now that costs nothing more.
 */
static void grow_overflowed(struct sideband *sideband)
{
	size_t share = GROWN_BYTES_IN_ALL / round_up_pow2(sideband->nr_cpus);
	size_t size = MIN(MAX(share, LEAST_GROWN_BYTES), MOST_GROWN_BYTES);
	struct error err;

	for (size_t i = 0, count = sideband->buffers.len; i < count; i++) {
		struct buffer old = sideband->buffers.items[i];

		sideband->buffers.items[i].overflowed = false;
		if (!old.overflowed || old.size >= size ||
		    !memory_has_room(MEMORY_FOR_CACHES, 2 * size))
			continue;
		if (add_buffer(sideband, old.cpu, size, &err) < 0)
			log_debug("%s", err.text);
		if (sideband->buffers.len == count)
			continue;
		memory_note_held((int64_t)(size - BUFFER_BYTES));
		sideband->buffers.items[i] = sideband->buffers.items[--sideband->buffers.len];
		sideband->buffers.items[i].last_ns = old.last_ns;
		buffer_fini(&old);
	}
}

unsigned int sideband_drain(struct sideband *sideband)
{
	uint64_t now_ns = clock_mono_ns(), lost_from_ns = UINT64_MAX;
	size_t fullest = 0;

	sideband->records.len = sideband->queue.len = 0;
	vec_for_each(buffer, &sideband->buffers) {
		size_t waiting = take_records(sideband, buffer, now_ns, &lost_from_ns);

		fullest = MAX(fullest, waiting);
	}
	vec_sort(&sideband->queue, by_time);
	vec_for_each(it, &sideband->queue) {
		const struct perf_event_header *header = (void *)(sideband->records.items + it->at);

		if (it->time_ns <= lost_from_ns)
			deliver(sideband->options.processes, header, it->time_ns);
		if (sideband->options.thread_changed)
			deliver_to_threads(&sideband->options, header, it->time_ns);
	}
	if (lost_from_ns != UINT64_MAX) {
		sideband->overflows++;
		grow_overflowed(sideband);
		tell_of_loss(&sideband->options, lost_from_ns, clock_mono_ns());
	}
	if (sideband->records.cap > 2 * BUFFER_BYTES && sideband->records.len < BUFFER_BYTES / 4) {
		vec_fini(&sideband->records);
		vec_fini(&sideband->queue);
	}
	sideband->drained_ns = now_ns;
	return (unsigned int)((fullest * 100 + BUFFER_BYTES - 1) / BUFFER_BYTES);
}

uint64_t sideband_cpus_checked_ns(const struct sideband *sideband)
{
	return sideband->cpus_checked_ns;
}

uint64_t sideband_bytes(const struct sideband *sideband)
{
	uint64_t bytes = 0;

	vec_for_each(buffer, &sideband->buffers)
		bytes += mapped_size(buffer->size);
	return bytes;
}

size_t sideband_nr_cpus(const struct sideband *sideband)
{
	return sideband->buffers.len;
}

int sideband_cpu(const struct sideband *sideband, size_t nth)
{
	return sideband->buffers.items[nth].cpu;
}

uint64_t sideband_drained_ns(const struct sideband *sideband)
{
	return sideband->drained_ns;
}

uint64_t sideband_overflows(const struct sideband *sideband)
{
	return sideband->overflows;
}
