#include "capture/offcpu/sleepers.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/reader.h"
#include "capture/offcpu/waits.h"
#include "process/read/target_memory.h"

#define BATCH_SIZE 16
/* The rest have no user stack in this window, and their turn in a later one. */
#define MAX_COPIES_PER_WINDOW 2048
/* A read waits for the process's memory lock, and for any page that is not in memory. */
#define MAX_STUCK_BATCHES 4

/* One part of one thread's wait. The pointers are into the scan's records. */
struct sleeper {
	const struct sleeper_note *note;
	const struct cursor *cursor;
	const uint64_t *kernel_frames;
	struct trace_head head;
};

struct scan {
	struct scan *next;
	struct sleepers *sleepers;
	struct window *window;
	struct bytes records;
	VEC(struct sleeper) unjudged; /* their processes may turn out to be excluded */
	VEC(struct sleeper) queue;    /* those that need a copy; the last goes first */
	size_t nr_copies;
	struct batch *batch;  /* copies the end of the queue */
	VEC(uint64_t) hashes; /* of the traces that are worth keeping */
};

struct batch {
	struct job job;
	struct sleepers *sleepers;
	struct scan *scan; /* NULL once its window has stopped waiting */
	_Atomic pid_t reading;
	size_t len;
	struct stack_copy {
		pid_t pid;
		uint64_t addr, size;
		struct bytes bytes;
		struct remote_walk calls;
	} copies[BATCH_SIZE];
};

struct sleepers {
	struct source *source;
	const struct sink *sink;
	struct workers *workers;
	struct waits *waits; /* NULL once the last window is done */
	bool stopping;
	struct scan *scans; /* oldest first */
	struct map traces;  /* of the last window's sleepers, by hash */
	VEC(struct batch *) stuck;
};

int sleepers_start(struct source *source, const struct sink *sink, struct workers *workers,
		   struct sleepers **out, struct error *err)
{
	struct sleepers sleepers = { .source = source, .sink = sink, .workers = workers };

	if (waits_start(source->programs, &sleepers.waits, err) < 0)
		return error_code(err);
	*out = xmemdup(&sleepers, sizeof(sleepers));
	return 0;
}

int sleepers_cover_cpus(struct sleepers *sleepers, struct error *err)
{
	return sleepers->waits ? waits_cover_cpus(sleepers->waits, err) : 0;
}

int sleepers_renew(struct sleepers *sleepers, struct error *err)
{
	return sleepers->waits ? waits_renew(sleepers->waits, err) : 0;
}

static void drop_oldest_scan(struct sleepers *sleepers)
{
	struct scan *scan = sleepers->scans;

	sleepers->scans = scan->next;
	vec_fini(&scan->records);
	vec_fini(&scan->unjudged);
	vec_fini(&scan->queue);
	vec_fini(&scan->hashes);
	free(scan);
}

void sleepers_free(struct sleepers *sleepers)
{
	if (!sleepers)
		return;
	waits_stop(sleepers->waits);
	while (sleepers->scans)
		drop_oldest_scan(sleepers);
	trace_map_fini(&sleepers->traces);
	vec_fini(&sleepers->stuck);
	free(sleepers);
}

/* Takes over @copy's contents. Its bytes are empty if the stack could not be had. */
static void submit(struct scan *scan, struct sleeper *sleeper, struct stack_copy *copy)
{
	struct bytes *stack = &copy->bytes;
	struct runtime_stack *calls = NULL;

	if (stack->len && copy->calls.table.walker != WALKER_NONE) {
		sleeper->head.flags |= TRACE_INTERPRETED;
		calls = interpreters_take_walk(scan->sleepers->source->interpreters, &copy->calls);
	}
	remote_walk_fini(&copy->calls);
	if (sleeper->head.end == STACK_COPIED && !stack->len)
		sleeper->head.end = STACK_UNREAD;
	else
		vec_push(&scan->hashes, sleeper->head.hash);
	finisher_take_copy(scan->sleepers->sink->finisher, scan->window, &sleeper->head,
			   sleeper->kernel_frames, sleeper->cursor, stack, calls);
}

static void copy_stacks(struct job *job)
{
	struct batch *batch = (struct batch *)job;

	for (struct stack_copy *copy = batch->copies; copy < batch->copies + batch->len; copy++) {
		if (!copy->size)
			continue;
		vec_reserve(&copy->bytes, copy->size);
		batch->reading = copy->pid;
		copy->bytes.len = target_memory_read_some(copy->pid, copy->addr, copy->bytes.items,
							  copy->size);
		remote_walk_run(&copy->calls);
	}
}

/* If so, the thread has not run since the scan, and the copy goes with the registers. */
static bool is_still_waiting(const struct sleepers *sleepers, const struct sleeper_note *note)
{
	return __atomic_load_n(&programs_sample_maps(sleepers->source->programs)
					->waits[note->slot]
					.began_ns,
			       __ATOMIC_ACQUIRE) == note->began_ns;
}

static bool holds_up_a_batch(const struct sleepers *sleepers, pid_t pid)
{
	vec_for_each(batch, &sleepers->stuck)
		if ((*batch)->reading == pid)
			return true;
	return false;
}

static struct stack_copy plan_copy(const struct sleepers *sleepers, const struct sleeper *sleeper)
{
	uint64_t sp = sleeper->cursor->regs[ARCH_REG_SP];
	size_t len = MIN(sleeper->note->stack_end - sp, (size_t)COPY_MAX_PAGES * COPY_PAGE_SIZE);
	pid_t pid = (pid_t)sleeper->head.process.pid;
	struct stack_copy copy = { pid, sp, holds_up_a_batch(sleepers, pid) ? 0 : len,
				   .calls = { .thread_pointer = sleeper->note->thread_pointer,
					      .sp = sp,
					      .cgroup = sleeper->head.cgroup } };

	interpreters_plan_walk(sleepers->source->interpreters, &sleeper->head.process, &copy.calls);
	return copy;
}

static int compare_lengths(const void *a, const void *b)
{
	uint64_t first = ((const struct sleeper *)a)->head.bytes;
	uint64_t second = ((const struct sleeper *)b)->head.bytes;

	return (first > second) - (first < second);
}

/* No memory is read of a process until it is known to be wanted. Call it between batches. */
static void judge(struct scan *scan)
{
	size_t kept = 0, queued = scan->queue.len;

	vec_for_each(sleeper, &scan->unjudged) {
		enum admission admission =
			finisher_admit(scan->sleepers->sink->finisher, &sleeper->head);

		if (admission == ADMISSION_PENDING)
			scan->unjudged.items[kept++] = *sleeper;
		else if (admission == ADMISSION_REFUSED)
			submit(scan, sleeper, &(struct stack_copy){});
		else
			vec_push(&scan->queue, *sleeper);
	}
	scan->unjudged.len = kept;
	if (scan->queue.len != queued)
		vec_sort(&scan->queue, compare_lengths);
}

static void batch_done(struct job *job);

static void start_batch(struct scan *scan)
{
	judge(scan);

	struct sleepers *sleepers = scan->sleepers;
	size_t len = MIN(scan->queue.len, BATCH_SIZE);

	if (!len || scan->nr_copies >= MAX_COPIES_PER_WINDOW ||
	    sleepers->stuck.len >= MAX_STUCK_BATCHES)
		return;
	scan->batch = xmalloc(sizeof(*scan->batch));
	*scan->batch = (struct batch){ { copy_stacks, batch_done }, sleepers, scan, .len = len };
	for (size_t i = 0; i < len; i++)
		scan->batch->copies[i] =
			plan_copy(sleepers, &scan->queue.items[scan->queue.len - 1 - i]);
	scan->nr_copies += len;
	workers_submit(sleepers->workers, &scan->batch->job);
}

static void forget_stuck(struct sleepers *sleepers, struct batch *batch)
{
	for (size_t i = 0; i < batch->len; i++) {
		vec_fini(&batch->copies[i].bytes);
		remote_walk_fini(&batch->copies[i].calls);
	}
	for (size_t i = 0; i < sleepers->stuck.len; i++)
		if (sleepers->stuck.items[i] == batch)
			sleepers->stuck.items[i] = sleepers->stuck.items[--sleepers->stuck.len];
}

static void batch_done(struct job *job)
{
	AUTO(free) struct batch *batch = (struct batch *)job;
	struct scan *scan = batch->scan;

	if (!scan) {
		forget_stuck(batch->sleepers, batch);
		return;
	}
	for (size_t i = 0; i < batch->len; i++) {
		struct sleeper *sleeper = &scan->queue.items[--scan->queue.len];

		if (!is_still_waiting(batch->sleepers, sleeper->note))
			batch->copies[i].bytes.len = 0;
		submit(scan, sleeper, &batch->copies[i]);
	}
	scan->batch = NULL;
	start_batch(scan);
}

static void add_part(struct scan *scan, struct sleeper sleeper, int part)
{
	struct trace_head *head = &sleeper.head;
	uint32_t reason = wait_part_reason(&sleeper.note->parts, part);

	head->hash = mix(mix(mix(head->hash, sleeper.note->slot), sleeper.note->began_ns), reason);
	head->flags |= wait_flags(reason);
	head->count = COUNT_ONE;
	head->bytes = sleeper.note->parts.ns[part];

	struct trace *known = map_get(&scan->sleepers->traces, head->hash);
	struct tally *tally = known ? window_add(scan->window, head) : NULL;

	if (tally) {
		window_set_trace(scan->window, tally, trace_ref(known));
		vec_push(&scan->hashes, head->hash);
	} else if (!known && head->end == STACK_COPIED) {
		vec_push(&scan->unjudged, sleeper);
	} else if (!known) {
		submit(scan, &sleeper, &(struct stack_copy){});
	}
}

static void take_records(struct scan *scan)
{
	struct reader r = { scan->records.items, scan->records.len };

	while (r.pos < r.len) {
		const struct sleeper_note *note = (const void *)reader_take(&r, sizeof(*note));
		const struct cursor *cursor = (const void *)reader_take(&r, sizeof(*cursor));
		const struct trace_head *head = (const void *)reader_take(&r, sizeof(*head));
		const void *frames =
			head ? reader_take(&r, head->nr_kernel * sizeof(uint64_t)) : NULL;

		if (!note || !cursor || !frames)
			return;
		for (int part = 0; part < NR_WAIT_PARTS; part++)
			if (note->parts.ns[part])
				add_part(scan, (struct sleeper){ note, cursor, frames, *head },
					 part);
	}
}

void sleepers_scan(struct sleepers *sleepers, bool is_last)
{
	struct scan **link = &sleepers->scans, *scan = xcalloc(1, sizeof(*scan));
	struct error err;

	while (*link)
		link = &(*link)->next;
	*link = scan;
	sleepers->stopping = is_last;
	scan->sleepers = sleepers;
	scan->window = sleepers->sink->open;
	if (sleepers->waits && waits_list_sleepers(sleepers->waits, &scan->records, &err) < 0)
		log_warn("waits that are in progress are left for a later window: %s", err.text);
	/* The records need their processes, and the ring has their cgroups' paths. */
	capture_catch_up(sleepers->sink->capture);
	sleepers->source->ops->read(sleepers->source);
	take_records(scan);
	start_batch(scan);
}

void sleepers_retry(struct sleepers *sleepers)
{
	for (struct scan *scan = sleepers->scans; scan; scan = scan->next)
		if (!scan->batch)
			start_batch(scan);
}

bool sleepers_are_copying(const struct sleepers *sleepers, const struct window *window)
{
	const struct scan *scan = sleepers->scans;

	return scan && scan->window == window && (scan->batch || scan->unjudged.len);
}

void sleepers_flush(struct sleepers *sleepers, const struct window *window)
{
	struct scan *scan = sleepers->scans;

	if (!scan || scan->window != window)
		return;
	if (scan->batch) {
		scan->batch->scan = NULL;
		vec_push(&sleepers->stuck, TAKE(scan->batch));
	}
	while (scan->unjudged.len)
		submit(scan, &scan->unjudged.items[--scan->unjudged.len], &(struct stack_copy){});
	while (scan->queue.len)
		submit(scan, &scan->queue.items[--scan->queue.len], &(struct stack_copy){});
}

/* It was copied before its process was known to run an interpreter. */
static bool lacks_calls(const struct sleepers *sleepers, const struct trace_head *head)
{
	return head->nr_user && !(head->flags & TRACE_INTERPRETED) &&
	       interpreters_plan_walk(sleepers->source->interpreters, &head->process, NULL);
}

void sleepers_keep_traces(struct sleepers *sleepers, const struct window *window)
{
	struct scan *scan = sleepers->scans;

	if (!scan || scan->window != window)
		return;
	trace_map_fini(&sleepers->traces);
	vec_for_each(hash, &scan->hashes) {
		const struct tally *tally = map_get(&window->tallies, *hash);

		if (tally && tally->trace->head.end != STACK_NO_INDEX &&
		    tally->trace->head.end != STACK_COARSENED &&
		    !(tally->trace->head.flags & TRACE_EXCLUDED) &&
		    !lacks_calls(sleepers, &tally->trace->head) &&
		    !map_get(&sleepers->traces, *hash))
			map_put(&sleepers->traces, *hash, trace_ref(tally->trace));
	}
	drop_oldest_scan(sleepers);
	if (sleepers->stopping && !sleepers->scans)
		waits_stop(TAKE(sleepers->waits));
}
