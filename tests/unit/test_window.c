#include "capture/window.h"

#include "tests/unit/check.h"

#define NR_PROCESSES 100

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
