/* Samples that BPF has walked and counted, or copied for want of a table. */
#include "capture/source.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "capture/bpf/ring.h"
#include "capture/bpf/sampler.h"

#define STALL_RECHECK_NS NS_PER_MS

struct bpf_source {
	struct source source;
	const struct capture_options *options;
	const struct sink *sink;
	struct sampler *clocks, *standby_clocks, *faults;
	struct ring ring;
	struct tables tables;
	struct pool pool;
	/* The draining window's records lie before this; 0 while it has writers. */
	uint64_t ring_end;
	bool ring_stalled;
};

static struct bpf_source *of(struct source *source)
{
	return (struct bpf_source *)source;
}

static void stop(struct source *source)
{
	sampler_free(TAKE(of(source)->clocks));
	sampler_free(TAKE(of(source)->standby_clocks));
	sampler_free(TAKE(of(source)->faults));
}

static void destroy(struct source *source)
{
	stop(source);
	pool_fini(&of(source)->pool);
	ring_fini(&of(source)->ring);
	interpreters_free(source->interpreters);
	programs_free(source->programs);
	free(source);
}

static void choose_pid(struct source *source, pid_t pid, bool is_command)
{
	programs_choose_pid(source->programs, pid, is_command);
}

static void choose_cgroup(struct source *source, size_t nth, const struct cgroup_dir *dir)
{
	programs_choose_cgroup(source->programs, nth, cgroup_dir_current(dir));
}

/* Takes *@fresh, whether or not it succeeds. */
static int replace(struct sampler **current, struct sampler **fresh, struct error *err)
{
	AUTO(sampler) struct sampler *sampler = TAKE(*fresh);

	if (sampler_take_over(sampler, *current, err) < 0)
		return error_code(err);
	sampler_free(*current);
	*current = TAKE(sampler);
	return 0;
}

static int start_standby(struct source *source, uint64_t period_ns, struct error *err)
{
	struct bpf_source *bpf = of(source);

	sampler_free(TAKE(bpf->standby_clocks));
	return sampler_new(programs_sample_maps(source->programs), SAMPLE_CPU,
			   bpf->options->programs.cpu ? period_ns : 0, &bpf->standby_clocks, err);
}

static int take_over(struct source *source, struct error *err)
{
	struct bpf_source *bpf = of(source);

	return bpf->standby_clocks ? replace(&bpf->clocks, &bpf->standby_clocks, err) : 0;
}

static int start(struct source *source, uint64_t period_ns, struct error *err)
{
	const struct capture_options *options = of(source)->options;
	struct sampler *faults;

	if (sampler_new(programs_sample_maps(source->programs), SAMPLE_FAULT,
			programs_sample_faults(&options->programs) ? options->fault_period : 0,
			&faults, err) < 0 ||
	    replace(&of(source)->faults, &faults, err) < 0 ||
	    start_standby(source, period_ns, err) < 0)
		return error_code(err);
	return take_over(source, err);
}

static void take_record(void *ctx, const void *data, size_t len)
{
	const struct bpf_source *bpf = ctx;
	const struct capture_options *options = bpf->options;
	const struct sink *sink = bpf->sink;
	const struct trace_head *head = data;

	if (len == sizeof(struct page_record) && head->type == RECORD_PAGE) {
		finisher_take_page(sink->finisher, data);
	} else if (len == sizeof(struct notice_record) && head->type == RECORD_NOTICE) {
		if (options->notice)
			options->notice(options->ctx, data);
	} else if (len >= offsetof(struct cgroup_record, names) && head->type == RECORD_CGROUP) {
		const struct cgroup_record *record = data;
		AUTO(free) char *path = cgroup_path_of_record(record, len);

		if (path && options->cgroup_seen)
			options->cgroup_seen(options->ctx, record->id, path);
	} else if (len >= offsetof(struct label_record, labels) && head->type == RECORD_LABELS) {
		if (len == label_record_size(data))
			finisher_take_labels(sink->finisher, data);
	} else if (len >= offsetof(struct code_stack, frames) && head->type == RECORD_CODE_STACK) {
		if (len == code_stack_size(data))
			finisher_take_code(sink->finisher, data);
	} else if (len >= sizeof(*head) && head->type == RECORD_TRACE) {
		bool is_late = sink->draining && head->epoch == sink->draining->epoch;

		if (head->time_ns >= sideband_drained_ns(sink->sideband))
			capture_catch_up(sink->capture);
		finisher_take_trace(sink->finisher, is_late ? sink->draining : sink->open, head,
				    len);
	} else {
		interpreters_take_record(bpf->source.interpreters, data, len);
	}
}

static bool read_ring(struct bpf_source *bpf, uint64_t end)
{
	bpf->ring_stalled = !ring_read(&bpf->ring, end, take_record, bpf);
	return !bpf->ring_stalled;
}

static uint64_t prepare(struct source *source, struct pollfd *fd, uint64_t now_ns)
{
	const struct bpf_source *bpf = of(source);

	*fd = (struct pollfd){ bpf->ring_stalled ? -1 : bpf->ring.fd, POLLIN };
	if (bpf->ring.is_spilling || bpf->ring.spilled.len)
		return now_ns;
	return bpf->ring_stalled ? now_ns + STALL_RECHECK_NS : UINT64_MAX;
}

static void read_all(struct source *source)
{
	read_ring(of(source), ring_end(&of(source)->ring));
}

static void expect_delay(struct source *source)
{
	ring_start_spilling(&of(source)->ring);
}

static void make_room(struct source *source)
{
	ring_make_room(&of(source)->ring);
}

static void flip(struct source *source)
{
	__atomic_store_n(programs_sample_maps(source->programs)->epoch,
			 of(source)->sink->open->epoch, __ATOMIC_SEQ_CST);
	of(source)->ring_end = 0;
}

static bool has_writers(const struct programs *programs, uint32_t epoch)
{
	for (uint32_t cpu = 0; cpu < programs_sample_maps(programs)->nr_cpus; cpu++)
		if (__atomic_load_n(&programs_sample_maps(programs)->cpus[cpu].writers[epoch % 2],
				    __ATOMIC_SEQ_CST))
			return true;
	return false;
}

/* Reads the window's counts, once its writers have left and its records are in. */
static bool drain(struct source *source, bool force)
{
	struct bpf_source *bpf = of(source);
	const struct programs *programs = source->programs;
	struct window *window = bpf->sink->draining;

	if (!bpf->ring_end) {
		if (!force && has_writers(programs, window->epoch))
			return false;
		bpf->ring_end = ring_end(&bpf->ring);
	}
	if (!read_ring(bpf, bpf->ring_end) && !force)
		return false;
	for (size_t cpu = 0; cpu < programs_sample_maps(programs)->nr_cpus; cpu++)
		window_drain_counts(window,
				    programs_sample_maps(programs)->counts +
					    (cpu * 2 + window->epoch % 2) *
						    programs_sample_maps(programs)->nr_count_slots,
				    programs_sample_maps(programs)->nr_count_slots);
	return true;
}

static uint64_t read_counter(const struct source *source, enum bpf_counter counter)
{
	return programs_counter(source->programs, counter);
}

static const char *kernel_name(struct source *source, uint64_t addr)
{
	return programs_kernel_name(source->programs, addr);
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
	.expect_delay = expect_delay,
	.make_room = make_room,
};

int bpf_source_new(const struct capture_options *options, const struct sink *sink,
		   struct source **out, struct error *err)
{
	struct programs *programs;

	if (programs_load(&options->programs, &programs, err) < 0)
		return error_code(err);

	struct bpf_source *bpf = xmalloc(sizeof(*bpf));

	*bpf = (struct bpf_source){
		.source = { &ops, programs_sample_maps(programs)->map_bytes, programs,
			    options->copy_only ? NULL : &bpf->tables, &bpf->pool },
		.options = options,
		.sink = sink,
		.tables = { programs_walk_maps(programs), .hears_late = options->lazy_events },
	};
	bpf->source.interpreters = interpreters_new(programs);
	pool_init(&bpf->pool, programs_walk_maps(programs));
	if (ring_init(&bpf->ring, programs_sample_maps(programs)->ring_map,
		      programs_sample_maps(programs)->ring_bytes, err) < 0) {
		destroy(&bpf->source);
		return error_code(err);
	}
	*out = &bpf->source;
	return 0;
}
