#include "capture/window.h"

#include "base/memory.h"
#include "base/units.h"
#include "tests/unit/check.h"

#define NR_PROCESSES 100

TEST(window_awaits_each_process_that_is_being_read_and_passes_each_once)
{
	static struct process processes[NR_PROCESSES];
	struct window *window = window_new(0, 0);
	const uint64_t no_frames[1] = {};

	for (size_t i = 0; i < NR_PROCESSES; i++) {
		struct trace_head head = { .hash = check_random(), .time_ns = 10 };

		processes[i] =
			(struct process){ .refs = 1, .loading = true, .load_started_ns = 10 };
		window_set_trace(window, window_add(window, &head),
				 trace_new(&head, no_frames, &processes[i]));
	}
	for (size_t i = 0; i < NR_PROCESSES; i++) {
		CHECK(window_awaits_names(window, NULL, (struct give_up){ 5, 5 }));
		processes[i].loading = false;
	}
	CHECK(!window_awaits_names(window, NULL, (struct give_up){ 5, 5 }));
	processes[0].loading = true;
	CHECK(!window_awaits_names(window, NULL, (struct give_up){ 5, 5 }));
	window_free(window);
}

static struct process two[2] = { { .refs = 1 }, { .refs = 1 } };

/* 40,000 stacks of the first process and 10,000 of the second, one of which comes 7 times more. */
static struct window *window_with_reserve(enum memory_use refused, size_t reserve_used)
{
	static struct space space;
	struct window *window = window_new(0, 0);
	const uint64_t kernel_frame[1] = { 1 };

	memory_set_allowance(1000 * GIB);
	window->may_share = true;
	window->trace_bytes = 100 * GIB;
	window->reserve_used = reserve_used;
	memory_note_held(10 * GIB * (refused + 1));
	for (uint32_t i = 0; i < 50000; i++) {
		struct trace_head head = {
			.hash = i + 1,
			.count = COUNT_ONE,
			.process.pid = i % 5 == 0,
			.nr_kernel = 1,
			.cgroup = 10000,
		};
		struct tally *tally = window_add(window, &head);
		struct process *process = &two[head.process.pid];

		process->space = &space;
		if (tally)
			window_set_trace(window, tally, trace_new(&head, kernel_frame, process));
	}
	window_drain_counts(window, &(struct count_slot){ .hash = 1, .count = 7 * COUNT_ONE }, 1);
	window_make_rows(window, 1);
	return window;
}

static struct window *crowded_window(enum memory_use refused)
{
	return window_with_reserve(refused, 100 * GIB);
}

TEST(window_without_room_keeps_the_first_stacks_of_a_newcomer_whole)
{
	AUTO(window) struct window *window = window_with_reserve(MEMORY_FOR_COUNTS, 0);
	struct trace_head head = { .hash = UINT64_MAX, .process.pid = 7, .nr_kernel = 2 };
	struct tally *tally = window_add(window, &head);

	CHECK(window->rows.len < 200);
	window_set_trace(window, tally, trace_new(&head, (uint64_t[]){ 1, 2 }, two));
	CHECK(tally->trace->head.end == STACK_WHOLE && tally->trace->head.nr_kernel == 2);
}

TEST(window_without_room_for_stacks_keeps_the_total_of_each_process)
{
	AUTO(window) struct window *window = crowded_window(MEMORY_FOR_COUNTS);

	CHECK_EQ(window->rows.len, 2);
	vec_for_each(row, &window->rows) {
		CHECK_EQ(row->trace->head.end, STACK_COARSENED);
		CHECK_EQ(row->trace->head.nr_kernel, 0);
		CHECK_EQ(row->taken.count / COUNT_ONE, row->trace->process == two ? 40000 : 10007);
		CHECK(!row->trace->is_shared);
	}
	CHECK_EQ(window->lost, 0);
}

TEST(window_without_room_for_processes_keeps_the_total_of_their_name)
{
	AUTO(window) struct window *window = crowded_window(MEMORY_FOR_TOTALS);

	CHECK_EQ(window->rows.len, 1);
	CHECK_EQ(window->rows.items[0].taken.count / COUNT_ONE, 50007);
	CHECK(window->rows.items[0].trace->is_shared);
	CHECK_EQ(window->lost, 0);
}

TEST(window_without_room_for_more_names_counts_what_it_loses)
{
	AUTO(window) struct window *window = crowded_window(MEMORY_FOR_TOTALS);

	for (uint64_t cgroup = 1; cgroup < 10000; cgroup++)
		window_add(window, &(struct trace_head){ .hash = cgroup << 32, .cgroup = cgroup });
	CHECK_EQ(window->tallies.len, 8192);
	CHECK_EQ(window->lost, 10000 - 8192);
}

TEST(window_shares_no_total_among_processes_that_it_cannot_tell_to_be_alike)
{
	AUTO(window) struct window *window = crowded_window(MEMORY_FOR_TOTALS);

	window_add(window, &(struct trace_head){ .hash = UINT64_MAX, .cgroup = 0 });
	window->may_share = false;
	window_add(window, &(struct trace_head){ .hash = UINT64_MAX, .cgroup = 10000 });
	CHECK_EQ(window->lost, 2);
}
