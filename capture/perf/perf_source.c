/* Samples for which perf copies the registers and the top of the stack. Needs no BPF and no BTF. */
#include "capture/source.h"

#include <malloc.h>
#include <sys/epoll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "capture/perf/kallsyms.h"
#include "capture/perf/perf_scope.h"

#define SWEEP_NS NS_PER_SEC
#define MIN_RING_BYTES (4 * PERF_RECORD_BYTES)
#define MAX_RING_BYTES ((size_t)16 << 20)
/* For each kind of sample, unless that leaves a CPU less than the least. */
#define MAX_TOTAL_BYTES ((size_t)128 << 20)
/*
 * A new thread's clock starts a whole period from its first tick, and much of a build is over by
 * then. So in one profile of a tree of processes, the clocks tick about this often, and only some
 * ticks become samples.
 */
#define COMMAND_TICK_NS NS_PER_MS
#define UNKNOWN_NAME "[unknown]"

struct perf_source {
	struct source source;
	const struct capture_options *options;
	const struct sink *sink;
	struct perf_rings rings;
	size_t ring_bytes;
	int epoll_fd;
	struct threads threads;
	struct perf_scope *scope;
	struct kallsyms *kallsyms; /* NULL if the kernel hides its addresses */
	uint64_t modules_stamp;
	uint64_t sweep_due_ns;
	uint64_t ticks_per_sample;
	uint64_t taken[NR_SAMPLE_KINDS], last_serial;
};

static struct perf_source *of(struct source *source)
{
	return (struct perf_source *)source;
}

static void free_rings(struct perf_source *perf)
{
	vec_for_each(ring, &perf->rings)
		perf_ring_fini(ring);
	vec_fini(&perf->rings);
}

static void destroy(struct source *source)
{
	struct perf_source *perf = of(source);

	perf_scope_free(perf->scope);
	free_rings(perf);
	threads_fini(&perf->threads);
	kallsyms_free(perf->kallsyms);
	cleanup_fd(&perf->epoll_fd);
	free(perf);
}

static void choose_pid(struct source *source, pid_t pid, bool is_command)
{
	perf_scope_choose_pid(of(source)->scope, pid, is_command);
}

static void choose_cgroup(struct source *source, size_t nth, const struct cgroup_dir *dir)
{
	perf_scope_choose_cgroup(of(source)->scope, nth, dir);
}

static void thread_changed(struct source *source, const struct thread_event *event)
{
	threads_take_event(&of(source)->threads, event);
	if (event->type == THREAD_FORKED)
		perf_scope_forget_pid(of(source)->scope, event->tid);
}

/* In exit and exec, the saved registers are those of memory that has gone. */
static bool is_between_programs(const struct perf_source *perf, const struct perf_sample *sample)
{
	for (size_t i = 0; perf->kallsyms && i < sample->nr_kernel; i++)
		if (kallsyms_is_exit_or_exec(perf->kallsyms, sample->kernel_frames[i]))
			return true;
	return false;
}

static void name_sample(struct perf_source *perf, const struct perf_sample *sample,
			struct trace_head *head)
{
	pid_t pid = (pid_t)sample->pid, tid = (pid_t)sample->tid;
	const char *comm = thread_name_at(threads_get(&perf->threads, pid, pid), sample->time_ns);
	const char *own = thread_name_at(threads_get(&perf->threads, pid, tid), sample->time_ns);

	comm = *comm ? comm : UNKNOWN_NAME;
	own = *own ? own : comm;
	memcpy(head->comm, comm, strlen(comm));
	memcpy(head->thread_name, own, strlen(own));
}

static void take_sample(void *ctx, struct perf_ring *ring, const struct perf_sample *sample)
{
	struct perf_source *perf = ctx;
	const struct sink *sink = perf->sink;

	if (sample->time_ns >= sideband_drained_ns(sink->sideband))
		capture_catch_up(sink->capture);
	if (!perf_scope_accepts(perf->scope, sample) ||
	    (ring->kind == SAMPLE_CPU && ++ring->nr_accepted % perf->ticks_per_sample))
		return;

	bool is_late = sink->draining && sample->time_ns < sink->draining->end_ns;
	struct window *window = is_late ? sink->draining : sink->open;
	struct trace_head head = { .epoch = window->epoch,
				   .hash = mix(0, ++perf->last_serial),
				   .time_ns = sample->time_ns,
				   .count = COUNT_ONE,
				   .process.pid = sample->pid,
				   .nr_kernel = sample->nr_kernel,
				   .kind = ring->kind,
				   .end = STACK_WHOLE };
	struct bytes stack = {};

	perf->taken[ring->kind]++;
	name_sample(perf, sample, &head);
	if (!is_between_programs(perf, sample)) {
		if (sample->abi == PERF_SAMPLE_REGS_ABI_NONE)
			head.flags = TRACE_KERNEL_THREAD;
		else if (sample->cursor.pc) /* io_uring's workers have none */
			head.end = STACK_COPIED;
	}
	if (sample->abi == PERF_SAMPLE_REGS_ABI_32)
		head.flags |= TRACE_32_BIT;
	if (head.end == STACK_COPIED &&
	    (sample->abi == PERF_SAMPLE_REGS_ABI_64 || ARCH_ELF_MACHINE_32))
		perf_ring_copy_stack(ring, sample, &stack);
	finisher_take_copy(sink->finisher, window, &head, sample->kernel_frames, &sample->cursor,
			   &stack, NULL);
}

static void read_rings(struct perf_source *perf)
{
	vec_for_each(ring, &perf->rings)
		perf_ring_read(ring, take_sample, perf);
}

static bool has_ring(const struct perf_source *perf, int cpu, enum sample_kind kind)
{
	vec_for_each(ring, &perf->rings)
		if (ring->cpu == cpu && ring->kind == kind)
			return true;
	return false;
}

static int add_rings(struct perf_source *perf, const uint64_t *periods, struct error *err)
{
	const struct sideband *sideband = perf->sink->sideband;

	for (size_t i = 0; i < sideband_nr_cpus(sideband); i++) {
		for (enum sample_kind kind = 0; kind < NR_SAMPLE_KINDS; kind++) {
			int cpu = sideband_cpu(sideband, i);
			struct perf_ring ring;

			if (!periods[kind] || has_ring(perf, cpu, kind))
				continue;
			if (perf_ring_init(&ring, cpu, kind, perf->ring_bytes, err) < 0)
				return error_code(err);
			vec_push(&perf->rings, ring);
			perf->source.kernel_bytes = perf->rings.len * perf->ring_bytes;
			if (epoll_ctl(perf->epoll_fd, EPOLL_CTL_ADD, ring.fd,
				      &(struct epoll_event){ EPOLLIN }) < 0)
				return error_set(err, -errno, "watch the samples of CPU %d", cpu);
		}
	}
	return 0;
}

/* Room for the samples of half a second, if the bounds allow. */
static size_t wanted_ring_bytes(const struct perf_source *perf, uint64_t period_ns)
{
	const struct programs_options *wanted = &perf->options->programs;
	size_t bytes = wanted->faults ? MAX_RING_BYTES : MIN_RING_BYTES;
	size_t total = MIN(MAX_TOTAL_BYTES, wanted->max_bytes / (1 + wanted->faults));

	while (bytes < MAX_RING_BYTES && bytes / PERF_RECORD_BYTES * period_ns < NS_PER_SEC / 2)
		bytes *= 2;
	while (bytes > MIN_RING_BYTES && bytes * sideband_nr_cpus(perf->sink->sideband) > total)
		bytes /= 2;
	return bytes;
}

static int make_first_rings(struct perf_source *perf, const uint64_t *periods, uint64_t period_ns,
			    struct error *err)
{
	size_t wanted = wanted_ring_bytes(perf, period_ns);

	for (perf->ring_bytes = wanted; add_rings(perf, periods, err) < 0; perf->ring_bytes /= 2) {
		free_rings(perf);
		if (err->code != -EPERM || perf->ring_bytes == MIN_RING_BYTES)
			return error_code(err);
	}
	if (perf->ring_bytes < wanted)
		log_warn("each CPU's buffer holds only %zu samples, so some may be lost; "
			 "grant CAP_IPC_LOCK",
			 perf->ring_bytes / PERF_RECORD_BYTES);
	return 0;
}

static int start(struct source *source, uint64_t period_ns, struct error *err)
{
	struct perf_source *perf = of(source);
	const struct capture_options *options = perf->options;

	perf->ticks_per_sample = options->programs.follow_forks && options->fine_thread_clocks ?
					 MAX(period_ns / COMMAND_TICK_NS, 1) :
					 1;
	period_ns /= perf->ticks_per_sample;

	const uint64_t periods[NR_SAMPLE_KINDS] = {
		[SAMPLE_CPU] = options->programs.cpu ? period_ns : 0,
		[SAMPLE_FAULT] = options->programs.faults ? options->fault_period : 0,
	};

	if ((perf->rings.len ? add_rings(perf, periods, err) :
			       make_first_rings(perf, periods, period_ns, err)) < 0)
		return error_code(err);
	capture_catch_up(perf->sink->capture);
	return perf_scope_start(perf->scope, periods, err);
}

static int start_standby(struct source *source, uint64_t period_ns, struct error *err)
{
	return perf_scope_start_standby(of(source)->scope, err);
}

static int take_over(struct source *source, struct error *err)
{
	return perf_scope_take_over(of(source)->scope, err);
}

static void stop(struct source *source)
{
	struct perf_source *perf = of(source);

	perf_scope_stop(perf->scope);
	read_rings(perf);
	vec_for_each(ring, &perf->rings)
		perf_ring_flush_losses(ring);
}

static uint64_t prepare(struct source *source, struct pollfd *fd, uint64_t now_ns)
{
	*fd = (struct pollfd){ of(source)->epoll_fd, POLLIN };
	return of(source)->sweep_due_ns;
}

static void read_all(struct source *source)
{
	struct perf_source *perf = of(source);
	uint64_t now_ns = clock_mono_ns();

	read_rings(perf);
	if (now_ns < perf->sweep_due_ns)
		return;
	capture_catch_up(perf->sink->capture);
	perf_scope_sweep(perf->scope);
	/* A thread is sampled for a little while after the record of its exit. */
	threads_prune(&perf->threads, now_ns - MIN(now_ns, SWEEP_NS));
	perf->sweep_due_ns = clock_mono_ns() + SWEEP_NS;
}

static void load_kallsyms(struct perf_source *perf)
{
	AUTO(file) FILE *file = fopen("/proc/kallsyms", "re");

	perf->modules_stamp = kallsyms_modules_stamp();
	kallsyms_free(TAKE(perf->kallsyms));
	perf->kallsyms = file ? kallsyms_parse(file) : NULL;
	malloc_trim(0);
	if (!perf->kallsyms)
		log_warn("kernel frames have no names, because /proc/kallsyms hides its addresses; "
			 "grant CAP_SYSLOG, and set kernel.kptr_restrict below 2");
}

static void flip(struct source *source)
{
	struct perf_source *perf = of(source);

	if (perf->kallsyms && perf->modules_stamp != kallsyms_modules_stamp())
		load_kallsyms(perf);
}

static bool drain(struct source *source, bool force)
{
	read_rings(of(source));
	return true;
}

static uint64_t lost(const struct perf_source *perf, enum sample_kind kind)
{
	uint64_t sum = 0;

	vec_for_each(ring, &perf->rings)
		sum += ring->kind == kind ? ring->lost : 0;
	return sum && kind == SAMPLE_CPU ? (sum - 1) / perf->ticks_per_sample + 1 : sum;
}

static uint64_t read_counter(const struct source *source, enum bpf_counter counter)
{
	const struct perf_source *perf = (const struct perf_source *)source;

	switch (counter) {
	case BPF_CPU_SAMPLES:
		return perf->taken[SAMPLE_CPU] + lost(perf, SAMPLE_CPU);
	case BPF_FAULT_SAMPLES:
		return perf->taken[SAMPLE_FAULT] + lost(perf, SAMPLE_FAULT);
	case BPF_LOST_RING_FULL:
		return lost(perf, SAMPLE_CPU) + lost(perf, SAMPLE_FAULT);
	default:
		return 0;
	}
}

static const char *kernel_name(struct source *source, uint64_t addr)
{
	return of(source)->kallsyms ? kallsyms_name(of(source)->kallsyms, addr) : NULL;
}

static const struct source_ops ops = {
	.free = destroy,
	.choose_pid = choose_pid,
	.choose_cgroup = choose_cgroup,
	.start = start,
	.start_standby = start_standby,
	.take_over = take_over,
	.stop = stop,
	.prepare = prepare,
	.read = read_all,
	.flip = flip,
	.drain = drain,
	.counter = read_counter,
	.kernel_name = kernel_name,
	.thread_changed = thread_changed,
};

int perf_source_new(const struct capture_options *options, const struct sink *sink,
		    struct source **out, struct error *err)
{
	const struct programs_options *wanted = &options->programs;
	int epoll_fd = epoll_create1(EPOLL_CLOEXEC);

	if (epoll_fd < 0)
		return error_set(err, -errno, "create an epoll descriptor");

	struct perf_source *perf = xmalloc(sizeof(*perf));

	*perf = (struct perf_source){ .source.ops = &ops,
				      .options = options,
				      .sink = sink,
				      .epoll_fd = epoll_fd,
				      .threads.track_all = !wanted->by_pid || wanted->nr_cgroups };
	perf->scope = perf_scope_new(&perf->rings, &perf->threads,
				     !wanted->by_pid && !wanted->nr_cgroups, wanted->follow_forks);
	if (wanted->cpu || wanted->faults)
		load_kallsyms(perf);
	*out = &perf->source;
	return 0;
}
