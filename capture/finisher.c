#include "capture/finisher.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/memory.h"
#include "capture/bpf/label_sources.h"
#include "capture/generated_frames.h"
#include "capture/unwind.h"

#define LEAST_CODE_ADDRESS 0x10000 /* the usual vm.mmap_min_addr */
/* A copy has no thread pointer, but threads' stacks lie far apart. */
#define THREAD_STACK_SHIFT 18

struct pages {
	uint64_t addr;
	struct bytes bytes;
	VEC(struct page_record) others;
};

static void pages_fini(struct pages *pages)
{
	vec_fini(&pages->bytes);
	vec_fini(&pages->others);
}

struct sample {
	struct sample *next;
	struct finisher *finisher;
	struct window *window;
	struct tally *tally;
	struct process *process;
	struct trace_head head;
	struct cursor cursor;
	struct pages stack;
	struct runtime_stack *calls; /* or NULL */
	struct code_trace *code;     /* or NULL */
	struct label_record *labels; /* or NULL */
	uint64_t arrived_ns;	     /* or when it last began to wait for something else */
	uint16_t nr_walked;	     /* user frames from the kernel that are yet to be checked */
	bool copied, pinned, admitted;
	bool is_stepping;	 /* its code trace has the stack, for a worker */
	struct mapping *awaited; /* whose index the walk stopped for, or NULL */
	size_t held_bytes;
	uint64_t *frames; /* the finisher's working space; while it is held, a copy of its own */
};

struct finisher {
	struct finisher_options options;
	struct pages *arriving;		 /* by scratch slot */
	struct label_record **labels;	 /* likewise */
	struct code_stack **code_stacks; /* likewise */
	struct sample *held, **held_end; /* oldest first */
	size_t held_bytes;
	uint64_t frames[MAX_KERNEL_FRAMES + MAX_USER_FRAMES];
	struct map held_by_user; /* bytes, by trace_user_of() */
};

struct finisher *finisher_new(const struct finisher_options *options)
{
	struct finisher *finisher = xcalloc(1, sizeof(*finisher));

	finisher->options = *options;
	finisher->arriving = xcalloc(options->nr_scratch, sizeof(*finisher->arriving));
	finisher->labels = xcalloc(options->nr_scratch, sizeof(void *));
	finisher->code_stacks = xcalloc(options->nr_scratch, sizeof(void *));
	finisher->held_end = &finisher->held;
	return finisher;
}

static void sample_free(struct sample *sample)
{
	code_trace_free(sample->code);
	process_unref(sample->process);
	mapping_unref(sample->awaited);
	pages_fini(&sample->stack);
	if (sample->frames != sample->finisher->frames)
		free(sample->frames);
	free(sample->calls);
	free(sample->labels);
	free(sample);
}

static size_t frames_size_of(const struct trace_head *head)
{
	return ((size_t)head->nr_kernel + head->nr_user) * sizeof(uint64_t);
}

/* Gives the frames room to grow. */
static void spread_out(struct sample *sample)
{
	AUTO(free)
	uint64_t *own = sample->frames == sample->finisher->frames ? NULL : sample->frames;

	if (own)
		sample->frames =
			memcpy(sample->finisher->frames, own, frames_size_of(&sample->head));
}

/*
 * Thousands can wait at a cold start, so each keeps only its frames and the stack yet to be walked.
 */
static void pack(struct sample *sample)
{
	struct pages *stack = &sample->stack;
	uint64_t walked =
		(sample->cursor.regs[ARCH_REG_SP] - ARCH_RED_ZONE - stack->addr) & ~UINT64_C(7);
	size_t frames_size = frames_size_of(&sample->head);

	if (walked >= stack->bytes.len)
		walked = 0;
	if (stack->bytes.cap > stack->bytes.len - walked) {
		size_t len = stack->bytes.len - walked;
		AUTO(bytes) struct bytes whole = stack->bytes;

		stack->addr += walked;
		stack->bytes = (struct bytes){ xmemdup(whole.items + walked, len), len, len };
	}
	if (stack->others.cap > stack->others.len && stack->others.len) {
		stack->others.cap = stack->others.len;
		stack->others.items = xreallocarray(stack->others.items, stack->others.cap,
						    sizeof(struct page_record));
	}
	if (sample->frames == sample->finisher->frames)
		sample->frames = xmemdup(sample->frames, MAX(frames_size, 1));
}

static void count_held(struct finisher *finisher, const struct sample *sample, size_t change)
{
	uint64_t user = trace_user_of(&sample->head);
	uint64_t bytes = map_get_num(&finisher->held_by_user, user) + change;

	finisher->held_bytes += change;
	if (bytes)
		map_put_num(&finisher->held_by_user, user, bytes);
	else
		map_remove(&finisher->held_by_user, user);
}

static struct sample *unhold(struct finisher *finisher, struct sample **link)
{
	struct sample *sample = *link;

	*link = sample->next;
	if (!*link)
		finisher->held_end = link;
	count_held(finisher, sample, -sample->held_bytes);
	return sample;
}

void finisher_free(struct finisher *finisher)
{
	if (!finisher)
		return;
	while (finisher->held)
		sample_free(unhold(finisher, &finisher->held));
	for (size_t i = 0; i < finisher->options.nr_scratch; i++) {
		pages_fini(&finisher->arriving[i]);
		free(finisher->labels[i]);
		free(finisher->code_stacks[i]);
	}
	map_fini(&finisher->held_by_user);
	free(finisher->labels);
	free(finisher->code_stacks);
	free(finisher->arriving);
	free(finisher);
}

void finisher_take_page(struct finisher *finisher, const struct page_record *page)
{
	struct pages *pages = &finisher->arriving[page->scratch % finisher->options.nr_scratch];

	if (page->nth == 0) {
		pages->addr = page->addr;
		pages->bytes.len = pages->others.len = 0;
	}
	if (page->nth == PAGE_OF_OTHER_STACK) {
		if (pages->others.len < COPY_MAX_PAGES)
			vec_push(&pages->others, *page);
		return;
	}

	uint64_t at = page->addr - pages->addr;

	if (at < pages->bytes.len || at >= (uint64_t)COPY_MAX_PAGES * COPY_PAGE_SIZE)
		return;
	vec_reserve(&pages->bytes, at - pages->bytes.len + COPY_PAGE_SIZE);
	memset(pages->bytes.items + pages->bytes.len, 0, at - pages->bytes.len);
	memcpy(pages->bytes.items + at, page->data, COPY_PAGE_SIZE);
	pages->bytes.len = at + COPY_PAGE_SIZE;
}

void finisher_take_labels(struct finisher *finisher, const struct label_record *labels)
{
	struct label_record **slot =
		&finisher->labels[labels->scratch % finisher->options.nr_scratch];

	free(*slot);
	*slot = xmemdup(labels, label_record_size(labels));
}

void finisher_take_code(struct finisher *finisher, const struct code_stack *stack)
{
	struct code_stack **slot =
		&finisher->code_stacks[stack->scratch % finisher->options.nr_scratch];

	free(*slot);
	*slot = xmemdup(stack, code_stack_size(stack));
}

static enum unwind_code find_rows(void *ctx, uint64_t addr, struct unwind_rows *rows)
{
	struct sample *sample = ctx;
	const struct finisher_options *options = &sample->finisher->options;
	struct span *span = space_find(sample->process->space, addr, sample->head.time_ns);

	if (!span)
		return UNWIND_CODE_NONE;

	struct mapping *mapping = span->mapping;

	processes_bind(options->processes, sample->process, mapping);
	if (mapping_is_pending(mapping)) {
		sample->awaited = mapping_ref(mapping);
		return UNWIND_CODE_LATER;
	}

	struct mapping *awaited = NULL;
	enum code_owner owner =
		sample->head.flags & TRACE_32_BIT ?
			CODE_IS_NATIVE :
			instances_find_owner(options->instances, sample->process, mapping, addr,
					     sample->head.time_ns, &awaited);

	sample->awaited = mapping_ref(awaited);
	if (owner == CODE_AWAITS_INDEX || owner == CODE_AWAITS_ATTACH)
		return UNWIND_CODE_LATER;

	const struct index *index = owner == CODE_IS_NATIVE ? mapping_index(mapping) : NULL;
	enum unwind_code found =
		owner == CODE_IS_NATIVE ? UNWIND_CODE_FOUND : UNWIND_CODE_GENERATED;

	rows->file_off = mapping_file_off(mapping, addr);
	rows->is_in_no_file = !index;

	uint32_t granule = (uint32_t)(rows->file_off >> GRANULE_SHIFT);

	if (index)
		rows->table = index_rows(index, granule, &rows->size);
	if (!options->tables || (sample->head.flags & TRACE_32_BIT))
		return found;
	if (index)
		pool_need(options->pool, objfile_serial(mapping->file), index, granule);
	tables_need(options->tables, sample->process, span, sideband_drained_ns(options->sideband));
	return found;
}

/*
 * The process may be gone by the time that the walk reaches its next file, and a deleted file goes
 * with it. So ask now for every file that a word on the stack points into.
 */
static void pin_files(struct sample *sample)
{
	const struct bytes *stack = &sample->stack.bytes;
	uint64_t sp_off = sample->cursor.regs[ARCH_REG_SP] - sample->stack.addr;

	sample->pinned = true;
	for (uint64_t at = sp_off & ~UINT64_C(7); at < stack->len; at += 8) {
		uint64_t word = *(uint64_t *)(stack->items + at);

		/* Most words are small numbers, or point into the stack itself. */
		if (word < LEAST_CODE_ADDRESS || word - sample->stack.addr < stack->len)
			continue;

		const struct span *span =
			space_find(sample->process->space, word, sample->head.time_ns);

		if (span)
			processes_bind(sample->finisher->options.processes, sample->process,
				       span->mapping);
	}
}

/*
 * Cuts the kernel's walk after the first frame for which it used the rows of code since replaced.
 */
static void cut_at_stale_frame(struct sample *sample)
{
	struct trace_head *head = &sample->head;

	for (uint16_t i = 0; head->generation && i < sample->nr_walked; i++) {
		if (space_remapped_at(sample->process->space, sample->frames[head->nr_kernel + i],
				      head->generation) <= head->time_ns) {
			head->nr_user = i + 1;
			head->end = STACK_REMAPPED;
			break;
		}
	}
	sample->nr_walked = 0;
}

static const struct mapping *mapping_at(const struct sample *sample, uint64_t addr)
{
	const struct span *span = space_find(sample->process->space, addr, sample->head.time_ns);

	return span ? span->mapping : NULL;
}

/* Hands the stack to the runtime's walker, which needs the live process too. */
static void start_step(struct sample *sample)
{
	const struct trace_head *head = &sample->head;
	struct instance_view view = instance_view_of(sample->process);
	uint64_t callee = head->nr_user ? sample->frames[head->nr_kernel + head->nr_user - 1] : 0;
	const struct mapping *callees = mapping_at(sample, callee);

	if (!sample->code) {
		sample->code = xcalloc(1, sizeof(*sample->code));
		sample->code->thread = sample->cursor.regs[ARCH_REG_SP] >> THREAD_STACK_SHIFT;
	}
	if (!sample->code->copy)
		sample->code->copy = xcalloc(1, sizeof(*sample->code->copy));

	struct code_copy *copy = sample->code->copy;

	copy->cursor = sample->cursor;
	copy->stack_addr = sample->stack.addr;
	copy->stack = sample->stack.bytes;
	copy->nr_user = head->nr_user;
	copy->is_in_file = mapping_index(mapping_at(sample, sample->cursor.pc));
	copy->is_caller = callees && instance_owns(&view, callees, callee);
	sample->stack.bytes = (struct bytes){};
	sample->is_stepping = true;
	sample->arrived_ns = clock_mono_ns();
	instance_step(sample->process, sample->code);
}

static void finish_step(struct sample *sample)
{
	struct trace_head *head = &sample->head;
	struct code_copy *copy = sample->code->copy;

	generated_frames_take_step(sample->code, head, sample->frames + head->nr_kernel);
	sample->cursor = copy->cursor;
	sample->stack.bytes = copy->stack;
	copy->stack = (struct bytes){};
	sample->is_stepping = false;
	if (sample->calls && head->nr_user)
		runtime_place(sample->calls, &sample->cursor, head->nr_user - 1u);
}

/* False if it has to wait. */
static bool walk_copy(struct sample *sample)
{
	struct trace_head *head = &sample->head;

	spread_out(sample);
	if (sample->is_stepping)
		finish_step(sample);
	if (head->end != STACK_COPIED)
		return true;

	struct unwind_walk walk = {
		.cursor = sample->cursor,
		.stack = { sample->stack.addr, sample->stack.bytes.items, sample->stack.bytes.len,
			   sample->stack.others.items, sample->stack.others.len },
		.find = find_rows,
		.ctx = sample,
		.frames = sample->frames + head->nr_kernel,
		.nr_frames = head->nr_user,
		.calls = sample->calls,
		.is_32_bit = head->flags & TRACE_32_BIT,
	};
	enum stack_end end = unwind_run(&walk);

	if (end == STACK_STUCK && head->flags & TRACE_OTHER_STACK_CUT)
		end = STACK_NO_ROOM;
	sample->cursor = walk.cursor;
	head->nr_user = (uint16_t)walk.nr_frames;
	if (end == STACK_COPIED)
		start_step(sample);
	else if (end != STACK_NO_INDEX)
		head->end = end;
	else if (!sample->pinned)
		pin_files(sample);
	return head->end != STACK_COPIED;
}

/* False if it has to wait. */
static bool advance(struct sample *sample)
{
	struct trace_head *head = &sample->head;
	struct processes *processes = sample->finisher->options.processes;

	if ((sample->awaited && mapping_is_pending(sample->awaited)) ||
	    (sample->code && sample->code->queue))
		return false;
	if (sample->awaited)
		sample->arrived_ns = clock_mono_ns();
	mapping_unref(TAKE(sample->awaited));
	if (!sample->admitted) {
		enum admission admission = processes_admit(processes, sample->process, head);

		if (admission < ADMISSION_GRANTED)
			return admission == ADMISSION_REFUSED;
		sample->admitted = true;
	}
	if (!processes_load_as_of(processes, sample->process, head->time_ns))
		return !sample->copied && !head->nr_user;
	cut_at_stale_frame(sample);
	if (head->end == STACK_COPIED && !walk_copy(sample))
		return false;
	sample->arrived_ns = sample->code ? clock_mono_ns() : sample->arrived_ns;
	return !sample->code || instance_name(sample->process, sample->code);
}

static void complete(struct sample *sample)
{
	struct trace_head *head = &sample->head;

	spread_out(sample);
	cut_at_stale_frame(sample);
	generated_frames_check(sample->code, head);
	if (!sample->admitted) {
		head->flags |= TRACE_EXCLUDED;
		head->nr_kernel = head->nr_user = 0;
		head->end = STACK_STUCK;
	} else if (head->end == STACK_COPIED) {
		head->end = STACK_NO_INDEX;
		if (head->nr_user < MAX_USER_FRAMES)
			sample->frames[head->nr_kernel + head->nr_user++] = sample->cursor.pc;
	}

	struct trace *trace = trace_new(head, sample->frames, sample->process);

	trace->copied = sample->copied;
	for (size_t i = 0; i < trace->nr_mappings; i++) {
		processes_bind(sample->finisher->options.processes, sample->process,
			       trace->mappings[i]);
		instances_notice(sample->finisher->options.instances, sample->process,
				 trace->mappings[i]);
	}
	/* The kernel's table is from before the runtime was found. */
	if (!generated_frames_finish(sample->code, trace) && !sample->copied &&
	    sample->finisher->options.tables)
		tables_forget_stale(sample->finisher->options.tables, sample->process);
	if (sample->finisher->options.interpreters && sample->admitted)
		interpreters_finish(sample->finisher->options.interpreters, trace, sample->calls);
	if (head->flags & TRACE_JAVA_HEAP && sample->admitted) {
		trace->labels = TAKE(sample->labels);
	} else if (sample->finisher->options.maps && sample->admitted) {
		trace->labels = TAKE(sample->labels);
		label_sources_update(sample->finisher->options.maps,
				     sample->finisher->options.processes, trace);
	}
	window_set_trace(sample->window, sample->tally, trace);
	sample_free(sample);
}

static struct sample **oldest_of_largest_user(struct finisher *finisher)
{
	struct map_slot largest = {};
	struct sample **link = &finisher->held;

	map_for_each(slot, &finisher->held_by_user)
		if (slot->num > largest.num)
			largest = *slot;
	while (trace_user_of(&(*link)->head) != largest.key)
		link = &(*link)->next;
	return link;
}

static size_t code_bytes(const struct sample *sample)
{
	return sample->code->entries.cap * sizeof(struct code_entry) +
	       (sample->is_stepping ? sizeof(struct code_copy) + sample->code->copy->stack.cap : 0);
}

static void hold(struct finisher *finisher, struct sample *sample)
{
	sample->next = NULL;
	sample->arrived_ns = clock_mono_ns();
	*finisher->held_end = sample;
	finisher->held_end = &sample->next;
	pack(sample);
	sample->held_bytes = sizeof(*sample) + sample->stack.bytes.cap +
			     sample->stack.others.cap * sizeof(struct page_record) +
			     frames_size_of(&sample->head) +
			     (sample->calls ? runtime_stack_size(sample->calls) : 0) +
			     (sample->code ? code_bytes(sample) : 0);
	count_held(finisher, sample, sample->held_bytes);
	while (finisher->held &&
	       finisher->held_bytes >
		       memory_share(finisher->options.max_held_bytes, SHARE_HELD_COPIES))
		complete(unhold(finisher, oldest_of_largest_user(finisher)));
}

static struct process *process_of(struct processes *processes, const struct trace_head *head)
{
	/* In the middle of an exec, the key and the events change at different moments. */
	if (!head->nr_user && head->end == STACK_WHOLE)
		return processes_at(processes, (pid_t)head->process.pid, head->time_ns);
	return processes_for_key(processes, &head->process, head->time_ns);
}

enum admission finisher_admit(struct finisher *finisher, const struct trace_head *head)
{
	struct processes *processes = finisher->options.processes;

	return processes_admit(processes, process_of(processes, head), head);
}

/* NULL if the window has its stack already, or no room for it. */
static struct sample *sample_new(struct finisher *finisher, struct window *window,
				 const struct trace_head *head, const void *frames)
{
	struct tally *tally = window_add(window, head);

	if (!tally)
		return NULL;

	struct sample *sample = xcalloc(1, sizeof(*sample));

	sample->finisher = finisher;
	sample->window = window;
	sample->tally = tally;
	sample->process = process_ref(process_of(finisher->options.processes, head));
	sample->head = *head;
	sample->copied = head->end == STACK_COPIED;
	sample->frames = memcpy(finisher->frames, frames, frames_size_of(head));
	return sample;
}

static void finish_or_hold(struct sample *sample)
{
	if (advance(sample))
		complete(sample);
	else
		hold(sample->finisher, sample);
}

void finisher_take_trace(struct finisher *finisher, struct window *window,
			 const struct trace_head *head, size_t size)
{
	bool copied = head->end == STACK_COPIED;
	size_t frames_size = frames_size_of(head);

	if (head->nr_kernel > MAX_KERNEL_FRAMES || head->nr_user > MAX_USER_FRAMES ||
	    size != sizeof(*head) + frames_size + (copied ? sizeof(struct cursor) : 0)) {
		window->lost++;
		return;
	}

	struct sample *sample = sample_new(finisher, window, head, head + 1);
	struct pages *pages = &finisher->arriving[head->scratch % finisher->options.nr_scratch];

	if (!sample)
		return;
	if (copied)
		memcpy(&sample->cursor, (const uint8_t *)(head + 1) + frames_size,
		       sizeof(struct cursor));
	if (copied && !(head->flags & TRACE_NO_PAGES)) {
		sample->stack = *pages;
		*pages = (struct pages){};
	}
	sample->calls = interpreters_claim(finisher->options.interpreters, head);
	if (head->flags & TRACE_LABELLED)
		sample->labels =
			TAKE(finisher->labels[head->scratch % finisher->options.nr_scratch]);
	if (head->flags & TRACE_GENERATED) {
		AUTO(free)
		struct code_stack *stack =
			TAKE(finisher->code_stacks[head->scratch % finisher->options.nr_scratch]);

		sample->code = generated_frames_new(stack, sample->frames + head->nr_kernel,
						    head->nr_user);
	}
	sample->nr_walked = head->nr_user;
	finish_or_hold(sample);
}

void finisher_take_copy(struct finisher *finisher, struct window *window,
			const struct trace_head *head, const uint64_t *kernel_frames,
			const struct cursor *cursor, struct bytes *stack,
			struct runtime_stack *calls)
{
	struct sample *sample = sample_new(finisher, window, head, kernel_frames);

	if (!sample) {
		free(calls);
		vec_fini(stack);
		return;
	}
	sample->calls = calls;
	sample->cursor = *cursor;
	sample->stack = (struct pages){ cursor->regs[ARCH_REG_SP], *stack };
	*stack = (struct bytes){};
	finish_or_hold(sample);
}

static bool has_waited_enough(const struct sample *sample, struct give_up give_up)
{
	return sample->awaited ? sample->awaited->bound_ns <= give_up.index_ns :
				 MAX(sample->arrived_ns, sample->process->load_started_ns) <=
					 give_up.process_ns;
}

void finisher_retry(struct finisher *finisher, struct give_up give_up)
{
	for (struct sample **link = &finisher->held; *link;) {
		if (advance(*link) || has_waited_enough(*link, give_up)) {
			complete(unhold(finisher, link));
		} else {
			pack(*link);
			link = &(*link)->next;
		}
		finisher->options.make_room(finisher->options.ctx);
	}
}

void finisher_flush(struct finisher *finisher, const struct window *window)
{
	for (struct sample **link = &finisher->held; *link;) {
		if ((*link)->window == window)
			complete(unhold(finisher, link));
		else
			link = &(*link)->next;
		finisher->options.make_room(finisher->options.ctx);
	}
}
