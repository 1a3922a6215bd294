#include "heap/go/heaps.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "heap/go/ledger.h"

#define MAX_PROCESSES 4096
#define MAX_SITES (1 << 19) /* these two are for all processes together */
#define MAX_PCS (1 << 23)
#define MAX_READING 4 /* at once, so that stuck ones cannot take every worker */
#define MAX_EXPLAINED 4096
#define FAULTS_NS (60 * NS_PER_SEC)
#define STUCK_NS (3 * NS_PER_SEC)
/* Between windows, reading a process takes at most this fraction of a core. */
#define POLL_SHARE 50

struct go_process {
	struct job job;
	struct go_reader reader; /* a worker's, while busy */
	struct go_heaps *heaps;
	struct go_ledger ledger;
	bool sampling_off; /* by the linker, though the program may turn it on */
	bool is_old;	   /* it allocated before any window that we could put that in */
	bool busy, tried, exited;
	bool current;	   /* its last reading succeeded */
	bool given_up;	   /* it is read no more */
	bool finished;	   /* and has nothing more to report */
	uint64_t start_ns; /* of its last reading */
	uint64_t good_ns;  /* when it was added, or last read with success */
	uint64_t due_ns;
	uint64_t owed_ns; /* when the window closed that it has yet to report for, or 0 */
};

/* The rows for the window that closed at @closed_ns. */
struct batch {
	uint64_t closed_ns;
	struct go_rows rows;
};

struct go_heaps {
	const struct heap_options *options;
	struct map sources;   /* by process */
	struct map explained; /* the programs that have had a notice, by file */
	VEC(struct batch) batches;
	uint64_t opened_ns, previous_opened_ns; /* of the open window, and the one before */
	size_t nr_busy, nr_sites, nr_pcs;
};

struct go_heaps *go_heaps_new(const struct heap_options *options)
{
	uint64_t now_ns = clock_mono_ns();
	struct go_heaps heaps = { .options = options,
				  .opened_ns = now_ns,
				  .previous_opened_ns = now_ns };

	return xmemdup(&heaps, sizeof(heaps));
}

static void empty_ledger(struct go_process *source)
{
	source->heaps->nr_sites -= source->ledger.sites.len;
	source->heaps->nr_pcs -= source->ledger.pcs.len;
	go_ledger_fini(&source->ledger);
}

static void free_source(struct go_process *source)
{
	empty_ledger(source);
	process_unref(source->ledger.process);
	mapping_unref(source->ledger.code);
	/* An abandoned worker may still be writing to it. */
	if (source->busy)
		return;
	go_records_fini(&source->reader.records);
	free(source);
}

static void free_rows(struct go_rows *rows)
{
	vec_for_each(row, rows)
		trace_unref(row->trace);
	vec_fini(rows);
}

void go_heaps_free(struct go_heaps *heaps)
{
	if (!heaps)
		return;
	map_for_each(slot, &heaps->sources)
		free_source(slot->ptr);
	vec_for_each(batch, &heaps->batches)
		free_rows(&batch->rows);
	vec_fini(&heaps->batches);
	map_fini(&heaps->sources);
	map_fini(&heaps->explained);
	free(heaps);
}

/* Once for each program, however many processes run it. */
static void explain(struct go_heaps *heaps, const struct process *process,
		    const struct mapping *code, const char *why)
{
	uint64_t key = mapping_file_key(code);

	if (map_get_num(&heaps->explained, key) || heaps->explained.len == MAX_EXPLAINED)
		return;
	map_put_num(&heaps->explained, key, 1);
	log_at(heaps->options->asked ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
	       "the Go heap of pid %d (%s) is not profiled: %s", process->pid, code->path, why);
}

static void give_up(struct go_process *source, const char *why)
{
	if (why)
		explain(source->heaps, source->ledger.process, source->ledger.code, why);
	source->given_up = true;
	empty_ledger(source);
	if (!source->busy)
		go_records_fini(&source->reader.records);
}

static bool is_sampling_off(const struct go_process *source)
{
	const struct go_ledger *ledger = &source->ledger;

	/* The only reading of a process that has gone may be from before its runtime started. */
	if (!source->current && !ledger->sites.len)
		return source->sampling_off;
	return !ledger->rate;
}

static void report(struct go_process *source)
{
	struct go_heaps *heaps = source->heaps;
	struct go_ledger *ledger = &source->ledger;
	bool gone = source->exited || process_was_gone(ledger->process, clock_mono_ns());
	bool ended = ledger->process->ended_ns != PROCESS_CURRENT;

	if (!source->given_up && ledger->read_ns && is_sampling_off(source))
		explain(heaps, ledger->process, ledger->code,
			"its heap sampling is off, as Go's linker leaves it in a program that does not use "
			"pprof; set runtime.MemProfileRate = 512 * 1024 in main, or import net/http/pprof");
	/* If we only lost track of it, it is followed afresh, and its blocks are counted there. */
	vec_for_each(batch, &heaps->batches)
		if (batch->closed_ns == source->owed_ns)
			go_ledger_report(ledger, gone || !ended, gone, &batch->rows);
	source->owed_ns = 0;
	if (gone || ended) {
		give_up(source, NULL);
		source->finished = true;
	}
}

static void read_run(struct job *job)
{
	go_reader_run(&((struct go_process *)job)->reader);
}

static void take_reading(struct go_process *source)
{
	struct go_heaps *heaps = source->heaps;
	const struct go_records *records = &source->reader.records;
	size_t more_sites = records->buckets.len - source->ledger.sites.len;

	if (heaps->nr_sites + more_sites > MAX_SITES ||
	    heaps->nr_pcs + records->new_pcs.len > MAX_PCS) {
		give_up(source, "there is no room left for its allocation stacks");
		return;
	}
	source->good_ns = source->reader.end_ns;
	heaps->nr_sites += more_sites;
	heaps->nr_pcs += records->new_pcs.len;
	go_ledger_update(&source->ledger, &source->reader,
			 source->is_old && !source->ledger.read_ns);
}

/* An exec gives faults for a moment before we hear of it. */
static bool may_pass(const struct go_process *source)
{
	return source->reader.code == -EFAULT &&
	       source->reader.end_ns < source->good_ns + FAULTS_NS;
}

static void read_done(struct job *job)
{
	struct go_process *source = (struct go_process *)job;
	const struct heap_options *options = source->heaps->options;
	const struct go_reader *reader = &source->reader;

	/* After an exec, what was read is another program's. */
	capture_catch_up(options->capture);

	bool ended = source->ledger.process->ended_ns <= reader->end_ns;

	source->heaps->nr_busy--;
	source->busy = false;
	source->tried = true;
	source->exited = reader->code == -ESRCH;
	source->current = reader->code == 0 && !ended;
	source->due_ns = options->go_poll_ns ? reader->end_ns + MAX(options->go_poll_ns,
								    POLL_SHARE * reader->cpu_ns) :
					       UINT64_MAX;
	if (source->given_up || reader->code == -ECHILD)
		give_up(source, NULL);
	else if (source->current)
		take_reading(source);
	else if (!ended && !source->exited && !may_pass(source))
		give_up(source, reader->err.text);
	if (source->owed_ns && source->start_ns >= source->owed_ns)
		report(source);
}

bool go_heaps_add(struct go_heaps *heaps, struct process *process, struct mapping *mapping)
{
	const struct index *index = mapping_index(mapping);
	const struct index_go_runtime *runtime = index ? index_go_runtime(index) : NULL;

	if (!runtime)
		return false;
	if (process->ended_ns != PROCESS_CURRENT || map_get(&heaps->sources, (uintptr_t)process))
		return true;
	if (!(runtime->flags & GO_RUNTIME_READABLE)) {
		explain(heaps, process, mapping,
			"its runtime is not one that we can read, such as those of Go 1.18 to 1.27");
		return true;
	}

	uint64_t code_addr = mapping_address(mapping, runtime->code_off);

	if (!mapping_contains(mapping, code_addr))
		return true;
	if (heaps->sources.len == MAX_PROCESSES) {
		explain(heaps, process, mapping, "there are too many Go processes");
		return true;
	}

	struct go_process source = {
		.job = { .run = read_run, .done = read_done },
		.reader = { .pid = process->pid,
			    .records = { .list_addr = code_addr + runtime->buckets_from_code,
					 .rate_addr = code_addr + runtime->rate_from_code,
					 .has_short_counts =
						 runtime->flags & GO_RUNTIME_SHORT_COUNTS } },
		.heaps = heaps,
		.ledger = { .process = process_ref(process), .code = mapping_ref(mapping) },
		.sampling_off = runtime->flags & GO_RUNTIME_SAMPLING_OFF,
		.is_old = !process->space->saw_exec || process->born_ns < heaps->previous_opened_ns,
		.good_ns = clock_mono_ns(),
	};

	map_put(&heaps->sources, (uintptr_t)process, xmemdup(&source, sizeof(source)));
	return true;
}

void go_heaps_add_sampled(struct go_heaps *heaps, const struct window *window)
{
	vec_for_each(row, &window->rows)
		for (size_t i = 0; i < row->trace->nr_mappings; i++)
			go_heaps_add(heaps, row->trace->process, row->trace->mappings[i]);
}

void go_heaps_drop(struct go_heaps *heaps, const struct process *process)
{
	struct go_process *source = map_get(&heaps->sources, (uintptr_t)process);

	if (source) {
		give_up(source, NULL);
		source->finished = true;
	}
}

static bool can_read(const struct go_process *source)
{
	return !source->given_up && !source->exited &&
	       source->ledger.process->admission != ADMISSION_REFUSED &&
	       source->ledger.process->ended_ns == PROCESS_CURRENT;
}

uint64_t go_heaps_run(struct go_heaps *heaps, uint64_t now_ns)
{
	uint64_t due_ns = UINT64_MAX;

	map_for_each(slot, &heaps->sources) {
		struct go_process *source = slot->ptr;

		if (source->busy)
			continue;
		if (!can_read(source)) {
			source->current = false;
			if (source->owed_ns)
				report(source);
		} else if (!source->owed_ns && now_ns < source->due_ns) {
			due_ns = MIN(due_ns, source->due_ns);
		} else if (heaps->nr_busy < MAX_READING) {
			heaps->nr_busy++;
			source->busy = true;
			source->start_ns = clock_mono_ns();
			workers_submit(heaps->options->workers, &source->job);
		}
	}
	return due_ns;
}

bool go_heaps_settled(const struct go_heaps *heaps)
{
	map_for_each(slot, &heaps->sources)
		if (!((struct go_process *)slot->ptr)->tried && can_read(slot->ptr))
			return false;
	return true;
}

void go_heaps_close_window(struct go_heaps *heaps)
{
	uint64_t now_ns = clock_mono_ns();

	heaps->previous_opened_ns = heaps->opened_ns;
	heaps->opened_ns = now_ns;
	vec_push(&heaps->batches, (struct batch){ .closed_ns = now_ns });
	map_for_each(slot, &heaps->sources) {
		struct go_process *source = slot->ptr;

		if (source->owed_ns)
			report(source);
		source->owed_ns = now_ns;
	}
	go_heaps_run(heaps, now_ns);
}

static bool owes(const struct go_process *source, const struct window *window)
{
	return source->owed_ns && source->owed_ns <= window->end_ns;
}

bool go_heaps_is_reading_for(const struct go_heaps *heaps, const struct window *window)
{
	map_for_each(slot, &heaps->sources) {
		const struct go_process *source = slot->ptr;

		/* Those that wait for their turn start as soon as a busy one is done. */
		if (owes(source, window) && source->busy &&
		    source->start_ns + STUCK_NS > window->end_ns)
			return true;
	}
	return false;
}

static bool keep_source(struct map_slot *slot, void *window)
{
	struct go_process *source = slot->ptr;

	if (owes(source, window))
		report(source);
	if (!source->finished || source->busy)
		return true;
	free_source(source);
	return false;
}

void go_heaps_finish_window(struct go_heaps *heaps, struct window *window)
{
	map_filter(&heaps->sources, keep_source, window);
	while (heaps->batches.len && heaps->batches.items[0].closed_ns <= window->end_ns) {
		struct batch *batch = heaps->batches.items;

		vec_for_each(row, &batch->rows)
			window_add_row(window, *row);
		free_rows(&batch->rows);
		memmove(batch, batch + 1, --heaps->batches.len * sizeof(*batch));
	}
}
