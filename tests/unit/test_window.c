#include "capture/window.h"

#include "base/memory.h"
#include "tests/unit/check.h"

#define NR_PROCESSES 100
#define GIB (INT64_C(1) << 30)

TEST(window_awaits_each_process_that_is_being_read_and_passes_each_once)
{
	static struct process processes[NR_PROCESSES];
	struct window *window = window_new(0, 0);
	const uint64_t no_frames[1] = {};

	for (size_t i = 0; i < NR_PROCESSES; i++) {
		struct trace_head head = { .hash = check_random(), .time_ns = 10 };

		processes[i] = (struct process){ .refs = 1, .loading = true };
		window_set_trace(window, window_add(window, &head),
				 trace_new(&head, no_frames, &processes[i]));
	}
	for (size_t i = 0; i < NR_PROCESSES; i++) {
		CHECK(window_awaits_names(window, 5));
		processes[i].loading = false;
	}
	CHECK(!window_awaits_names(window, 5));
	processes[0].loading = true;
	CHECK(!window_awaits_names(window, 5));
	window_free(window);
}

TEST(window_without_room_keeps_the_total_of_each_process)
{
	static struct process processes[2] = { { .refs = 1 }, { .refs = 1 } };
	struct space space = {};
	struct window *window = window_new(0, 0);
	const uint64_t kernel_frame[1] = { 1 };
	uint64_t totals[2] = {};

	memory_set_allowance(1000 * GIB);
	window->trace_bytes = 100 * GIB;
	memory_note_held((MEMORY_FOR_COUNTS + 1) * 10 * GIB);
	for (uint32_t i = 0; i < 50000; i++) {
		struct trace_head head = {
			.hash = i + 1, .count = COUNT_ONE, .process.pid = i % 5 == 0, .nr_kernel = 1
		};
		struct tally *tally = window_add(window, &head);
		struct process *process = &processes[head.process.pid];

		process->space = &space;
		if (tally)
			window_set_trace(window, tally, trace_new(&head, kernel_frame, process));
	}
	window_drain_counts(window, &(struct count_slot){ .hash = 1, .count = 7 * COUNT_ONE }, 1);
	window_make_rows(window, 1);
	vec_for_each(row, &window->rows) {
		CHECK_EQ(row->trace->head.end, STACK_COARSENED);
		CHECK_EQ(row->trace->head.nr_kernel, 0);
		totals[row->trace->process - processes] += row->taken.count / COUNT_ONE;
	}
	CHECK_EQ(window->rows.len, 2);
	CHECK_EQ(totals[0], 40000);
	CHECK_EQ(totals[1], 10007);
	CHECK_EQ(window->lost, 0);
	window_free(window);
}
