#include "heap/books.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "process/procfs.h"

/* A process's size goes with it, so a short capture reads it often. */
#define READING_NS (100 * NS_PER_MS)
#define READING_NS_EACH (2 * NS_PER_MS)
/* A program grows as it starts, by its stacks, its data and its relocations. */
#define LEAST_GROWTH_FROM_BIRTH (16 * MIB)
#define LEAST_GROWTH (2 * MIB)
#define LEAST_GROWTH_SAMPLES 32
#define BLOCK_OVERHEAD_BYTES 16
#define UNKNOWN UINT64_MAX

struct account {
	struct process *process;
	uint64_t first_bytes, latest_bytes; /* of anonymous memory */
	/* The most that it has had in use, since an allocator may keep what is freed. */
	uint64_t explained_bytes;
	uint64_t window_bytes; /* in use in the window that is being finished */
	uint64_t closed_ns;
	bool from_birth, is_blind, was_told;
	char *remedy;
	VEC(struct window_row) held;
	struct map held_numbers; /* by content */
};

struct size {
	struct process *process;
	pid_t pid;
	long anon_kib;
};

struct reading {
	struct job job;
	VEC(struct size) sizes;
	bool is_done;
};

struct books {
	const struct heap_options *options;
	const struct heap_maps *maps; /* or NULL */
	struct map accounts;	      /* by the address of the process */
	struct reading *reading;
	bool is_wanted;
	uint64_t read_ns;
	struct heap_unexplained unexplained;
};

/* On a whole host, most processes are no target. */
static void filter_faults(struct books *books)
{
	if (!books->maps || !books->options->whole_host || books->options->keep_all_faults)
		return;

	struct growth_filter filter = { .is_on = true };

	map_for_each(slot, &books->accounts) {
		uint32_t bit =
			(uint32_t)((struct account *)slot->ptr)->process->pid % GROWTH_FILTER_BITS;

		filter.pids[bit / 64] |= UINT64_C(1) << (bit % 64);
	}
	*books->maps->growth_filter = filter;
}

struct books *books_new(const struct heap_options *options)
{
	struct books *books = xcalloc(1, sizeof(*books));

	books->options = options;
	books->maps = programs_heap_maps(capture_programs(options->capture));
	filter_faults(books);
	return books;
}

static void free_account(struct account *account)
{
	if (!account)
		return;
	vec_for_each(row, &account->held)
		trace_unref(row->trace);
	vec_fini(&account->held);
	map_fini(&account->held_numbers);
	process_unref(account->process);
	free(account->remedy);
	free(account);
}

static void free_reading(struct reading *reading)
{
	vec_for_each(size, &reading->sizes)
		process_unref(size->process);
	vec_fini(&reading->sizes);
	free(reading);
}

void books_free(struct books *books)
{
	if (!books)
		return;
	map_for_each(slot, &books->accounts)
		free_account(slot->ptr);
	map_fini(&books->accounts);
	if (books->reading && books->reading->is_done) /* or a worker still has it */
		free_reading(books->reading);
	free(books);
}

static struct account *account_of(const struct books *books, const struct process *process)
{
	return map_get(&books->accounts, (uintptr_t)process);
}

void books_open(struct books *books, struct process *process, bool from_birth)
{
	struct account fresh = { .process = process_ref(process),
				 .first_bytes = from_birth ? 0 : UNKNOWN,
				 .closed_ns = UNKNOWN,
				 .from_birth = from_birth };

	books_close(books, process, true);
	map_put(&books->accounts, (uintptr_t)process, xmemdup(&fresh, sizeof(fresh)));
	books->is_wanted |= !from_birth;
	filter_faults(books);
}

void books_close(struct books *books, const struct process *process, bool forget)
{
	struct account *account = account_of(books, process);

	if (forget)
		free_account(map_remove(&books->accounts, (uintptr_t)process));
	else if (account)
		account->closed_ns = MIN(account->closed_ns, clock_mono_ns());
}

void books_note(struct books *books, const struct process *process, const char *remedy,
		bool is_blind)
{
	struct account *account = account_of(books, process);

	if (!account)
		return;
	free(account->remedy);
	account->remedy = remedy ? xstrdup(remedy) : NULL;
	account->is_blind = is_blind;
	if (is_blind)
		account->explained_bytes = 0;
}

/* Sizes */

static void reading_run(struct job *job)
{
	vec_for_each(size, &((struct reading *)job)->sizes)
		size->anon_kib = procfs_status_field(size->pid, "RssAnon");
}

static void reading_done(struct job *job)
{
	((struct reading *)job)->is_done = true;
}

static void start_reading(struct books *books, uint64_t now_ns)
{
	books->is_wanted = false;
	books->read_ns = now_ns;
	books->reading = xcalloc(1, sizeof(*books->reading));
	books->reading->job = (struct job){ .run = reading_run, .done = reading_done };
	map_for_each(slot, &books->accounts) {
		const struct account *account = slot->ptr;

		if (account->closed_ns == UNKNOWN)
			vec_push(&books->reading->sizes,
				 (struct size){ process_ref(account->process),
						account->process->pid });
	}
	if (books->reading->sizes.len)
		workers_submit(books->options->workers, &books->reading->job);
	else
		free(TAKE(books->reading));
}

static uint64_t peak_in_use(const struct books *books, const struct process *process)
{
	struct live_key key = { process->key, LIVE_HEAP };
	struct live_heap heap = {};

	if (books->maps && key.process.pid)
		bpf_map_lookup_elem(books->maps->live_map, &key, &heap);
	return heap.peak_bytes;
}

/* Not in reading_done(): the samples from before the reading have to be taken in first. */
static void take_reading(struct books *books)
{
	vec_for_each(size, &books->reading->sizes) {
		struct account *account = account_of(books, size->process);

		if (!account || size->anon_kib <= 0 || size->process->ended_ns != PROCESS_CURRENT)
			continue;
		account->latest_bytes = (uint64_t)size->anon_kib * KIB;
		if (account->first_bytes == UNKNOWN)
			account->first_bytes = account->latest_bytes;
		if (!account->is_blind)
			account->explained_bytes =
				MAX(account->explained_bytes, peak_in_use(books, size->process));
	}
	free_reading(TAKE(books->reading));
}

uint64_t books_run(struct books *books, uint64_t now_ns)
{
	if (books->reading && books->reading->is_done)
		take_reading(books);
	if (books->reading || !books->accounts.len ||
	    !(books->is_wanted || books->options->merges_windows))
		return UINT64_MAX;

	uint64_t due_ns = books->read_ns + MAX(READING_NS, books->accounts.len * READING_NS_EACH);

	if (now_ns < due_ns && !(books->is_wanted && books->options->merges_windows))
		return due_ns;
	start_reading(books, now_ns);
	return UINT64_MAX;
}

void books_read(struct books *books)
{
	if (!books->reading)
		start_reading(books, clock_mono_ns());
}

bool books_is_reading(const struct books *books)
{
	return books->reading;
}

/* Verdicts */

static uint64_t growth_of(const struct account *account)
{
	return account->latest_bytes - MIN(account->latest_bytes, account->first_bytes);
}

static bool is_unexplained(const struct books *books, const struct account *account)
{
	uint64_t least = account->from_birth ? LEAST_GROWTH_FROM_BIRTH : LEAST_GROWTH;
	uint64_t growth = growth_of(account), mean = books->options->mean_bytes;

	/* With that many samples to expect, chance alone hardly ever halves the figure. */
	return growth >= MAX(least, LEAST_GROWTH_SAMPLES * mean) &&
	       account->explained_bytes < growth / 2;
}

static bool wants_faults(const struct books *books, const struct account *account)
{
	return account && (account->is_blind || is_unexplained(books, account));
}

/* Keeps the largest, in order. */
static void add_unexplained(struct books *books, struct account *account)
{
	struct heap_unexplained *all = &books->unexplained;
	struct heap_growth growth = { .pid = account->process->pid,
				      .grown_bytes = growth_of(account),
				      .explained_bytes = account->explained_bytes };
	size_t at = MIN(all->count, HEAP_MAX_NAMED);

	snprintf(growth.program, sizeof(growth.program), "%s",
		 text_basename(account->process->space->exe_path ?: "unknown"));
	snprintf(growth.remedy, sizeof(growth.remedy), "%s", account->remedy ?: "");
	all->count++;
	all->bytes += growth.grown_bytes - growth.explained_bytes;
	for (; at && all->largest[at - 1].grown_bytes < growth.grown_bytes; at--)
		if (at < HEAP_MAX_NAMED)
			all->largest[at] = all->largest[at - 1];
	if (at < HEAP_MAX_NAMED)
		all->largest[at] = growth;
	if (!books->options->merges_windows && !account->was_told) {
		AUTO(free) char *text = heap_growth_text(&growth);

		log_warn("%s", text);
	}
	account->was_told = true;
}

char *heap_growth_text(const struct heap_growth *growth)
{
	char program[4 * sizeof(growth->program)], grown[32], explained[32];

	return xasprintf("%s (pid %d) grew by %s, and its heap profile explains %s; %s",
			 text_escape(program, sizeof(program), growth->program), growth->pid,
			 text_bytes(grown, sizeof(grown), (double)growth->grown_bytes),
			 text_bytes(explained, sizeof(explained), (double)growth->explained_bytes),
			 *growth->remedy ?
				 growth->remedy :
				 "the rest is a managed heap, mmap or an allocator that we do "
				 "not know, and shows in a profile of page faults");
}

/* Rows */

static bool is_spent(const struct books *books, const struct trace *trace)
{
	return trace->head.phase && !heap_phase_is_whole(books->maps->budgets, trace->head.phase);
}

/* False if there is no room. */
static bool hold(struct account *account, const struct window_row *row)
{
	uint64_t key = trace_content_hash(row->trace) + row->in_doubt;
	uint64_t number = map_get_num(&account->held_numbers, key);

	if (!number && !memory_has_room(MEMORY_FOR_STACKS, 0))
		return false;
	if (!number) {
		vec_push(&account->held,
			 (struct window_row){ trace_ref(row->trace), row->in_doubt });
		number = account->held.len;
		map_put_num(&account->held_numbers, key, number);
	}
	account->held.items[number - 1].taken.count += row->taken.count;
	account->held.items[number - 1].taken.bytes += row->taken.bytes;
	return true;
}

/* True if the row stays in its window. */
static bool judge_row(struct books *books, struct window_row *row)
{
	const struct trace_head *head = &row->trace->head;
	struct account *account = account_of(books, row->trace->process);
	bool is_growth = head->kind == SAMPLE_FAULT && !books->options->keep_all_faults;

	if (is_spent(books, row->trace))
		return false;
	if ((is_growth || head->phase) && account && books->options->merges_windows &&
	    row->taken.count && hold(account, row)) {
		row->taken = (struct amount){};
		return row->in_use.count;
	}
	return !is_growth || wants_faults(books, account);
}

static void add_up_in_use(struct books *books, const struct window *window)
{
	map_for_each(slot, &books->accounts)
		((struct account *)slot->ptr)->window_bytes = 0;
	vec_for_each(row, &window->rows) {
		struct account *account =
			row->in_use.count ? account_of(books, row->trace->process) : NULL;

		if (!account || is_spent(books, row->trace))
			continue;
		account->window_bytes +=
			row->in_use.bytes + row->in_use.count / COUNT_ONE * BLOCK_OVERHEAD_BYTES;
		account->explained_bytes = MAX(account->explained_bytes, account->window_bytes);
	}
}

struct closing {
	struct books *books;
	struct window *window;
	bool is_last;
};

static bool settle_account(struct map_slot *slot, void *ctx)
{
	const struct closing *closing = ctx;
	struct books *books = closing->books;
	struct account *account = slot->ptr;
	bool is_final = closing->is_last || account->closed_ns <= closing->window->end_ns ||
			process_was_gone(account->process, closing->window->end_ns);

	if ((is_final || !books->options->merges_windows) && is_unexplained(books, account))
		add_unexplained(books, account);
	if (!is_final)
		return true;
	vec_for_each(row, &account->held)
		if (row->trace->head.kind == SAMPLE_FAULT ? wants_faults(books, account) :
							    !is_spent(books, row->trace))
			window_add_row(closing->window, *row);
	free_account(account);
	return false;
}

void books_finish_window(struct books *books, struct window *window, bool is_last)
{
	size_t kept = 0;

	add_up_in_use(books, window);
	vec_for_each(row, &window->rows) {
		if (judge_row(books, row))
			window->rows.items[kept++] = *row;
		else
			trace_unref(row->trace);
	}
	window->rows.len = kept;
	if (!books->options->merges_windows)
		books->unexplained = (struct heap_unexplained){};
	map_filter(&books->accounts, settle_account, &(struct closing){ books, window, is_last });
	filter_faults(books);
}

const struct heap_unexplained *books_unexplained(const struct books *books)
{
	return &books->unexplained;
}
