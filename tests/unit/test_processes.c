#include "process/processes.h"

#include <poll.h>

#include "base/memory.h"
#include "base/units.h"
#include "tests/unit/check.h"

/* Above any pid_max, so that no real process is ever looked at. */
#define SHELL (PID_LIMIT + 1)
#define CHILD (PID_LIMIT + 2)

static void ignore_change(void *ctx, struct process *process, enum process_change change)
{
}

static void ignore(void *ctx)
{
}

static struct processes *make(bool track_all, struct workers *workers)
{
	return processes_new(&(struct processes_options){ .track_all = track_all,
							  .workers = workers,
							  .changed = ignore_change,
							  .catch_up = ignore });
}

static void run(struct processes *processes, pid_t pid, const char *path, uint64_t time_ns)
{
	struct mapping_info info = {
		.start = 0x1000, .end = 0x2000, .ino = 1, .mapped_ns = time_ns
	};

	processes_exec(processes, pid, time_ns);
	processes_mmap(processes, pid, &info, path);
}

static const char *code_of(struct processes *processes, pid_t pid, uint64_t time_ns)
{
	const struct span *span =
		space_find(processes_at(processes, pid, time_ns)->space, 0x1000, time_ns);

	return span ? span->mapping->path : "unknown";
}

TEST(processes_keep_each_image_of_a_reused_pid_apart)
{
	struct processes *processes = make(true, NULL);

	run(processes, SHELL, "/bin/sh", 10);
	processes_fork(processes, CHILD, SHELL, 20);
	run(processes, CHILD, "/bin/ls", 30);
	processes_fork(processes, CHILD, SHELL, 40);
	run(processes, CHILD, "/bin/cat", 50);
	CHECK_STR(code_of(processes, CHILD, 15), "unknown");
	CHECK_STR(code_of(processes, CHILD, 25), "/bin/sh");
	CHECK_STR(code_of(processes, CHILD, 35), "/bin/ls");
	CHECK_STR(code_of(processes, CHILD, 45), "/bin/sh");
	CHECK_STR(code_of(processes, CHILD, 55), "/bin/cat");
	CHECK_STR(processes_at(processes, CHILD, 55)->space->exe_path, "/bin/cat");
	CHECK(process_was_gone(processes_at(processes, CHILD, 35), 40));
	processes_free(processes);
}

static void load_library(struct processes *processes, pid_t pid, const char *path, uint64_t time_ns)
{
	struct mapping_info info = {
		.start = 0x1000, .end = 0x2000, .ino = 2, .mapped_ns = time_ns
	};

	processes_mmap(processes, pid, &info, path);
}

TEST(processes_copy_no_mappings_for_a_child_that_has_run_exec)
{
	struct processes *processes = make(true, NULL);

	run(processes, SHELL, "/bin/sh", 10);
	processes_fork(processes, CHILD, SHELL, 20);
	run(processes, CHILD, "/bin/ls", 30);
	load_library(processes, SHELL, "/lib/new.so", 40);
	CHECK(processes_at(processes, SHELL, 45)->space ==
	      processes_at(processes, CHILD, 25)->space);
	CHECK_STR(code_of(processes, CHILD, 25), "/bin/sh");
	CHECK_STR(code_of(processes, SHELL, 45), "/lib/new.so");
	processes_free(processes);
}

TEST(processes_that_both_run_keep_their_mappings_apart)
{
	struct processes *processes = make(true, NULL);

	run(processes, SHELL, "/bin/sh", 10);
	for (pid_t child = CHILD; child < CHILD + 2; child++)
		processes_fork(processes, child, SHELL, 20);
	load_library(processes, SHELL, "/lib/parent.so", 30);
	load_library(processes, CHILD, "/lib/child.so", 40);
	CHECK_STR(code_of(processes, SHELL, 45), "/lib/parent.so");
	CHECK_STR(code_of(processes, CHILD, 45), "/lib/child.so");
	CHECK_STR(code_of(processes, CHILD + 1, 45), "/bin/sh");
	processes_free(processes);
}

TEST(processes_trust_nothing_after_lost_events)
{
	struct processes *processes = make(true, NULL);

	run(processes, getpid(), "/bin/old", 10);
	processes_lost_events(processes, 20, 30);
	CHECK_STR(code_of(processes, getpid(), 15), "/bin/old");
	CHECK_STR(code_of(processes, getpid(), 25), "unknown");
	CHECK_STR(code_of(processes, getpid(), 35), "unknown");
	CHECK(!process_was_gone(processes_at(processes, getpid(), 15), 40));
	processes_free(processes);
}

TEST(processes_start_afresh_when_the_kernel_reports_another_identity)
{
	struct processes *processes = make(true, NULL);
	struct process_key first = { .start_ns = 5, .pid = CHILD },
			   second = { 5, CHILD, .exec_id = 1 };

	run(processes, CHILD, "/bin/old", 10);
	CHECK(processes_for_key(processes, &first, 20)->space->complete);
	CHECK(!processes_for_key(processes, &second, 30)->space->complete);
	CHECK_STR(code_of(processes, CHILD, 30), "unknown");
	processes_free(processes);
}

TEST(processes_outside_the_scope_cost_nothing_and_the_dead_are_forgotten)
{
	struct processes *processes = make(false, NULL);

	processes_at(processes, SHELL, 1);
	processes_fork(processes, CHILD, SHELL, 20);
	run(processes, CHILD, "/bin/ls", 30);
	CHECK_EQ(processes_count(processes), 1);
	processes_notice_exits(processes, 40);
	processes_reap(processes, 40);
	CHECK_EQ(processes_count(processes), 1);
	processes_reap(processes, 41);
	CHECK_EQ(processes_count(processes), 0);
	processes_free(processes);
}

TEST(processes_that_ended_do_not_pile_up_within_a_window)
{
	struct processes *processes = make(true, NULL);
	struct process *sampled = NULL;

	run(processes, SHELL, "/bin/sh", 1);
	for (int i = 1; i <= 20000; i++) {
		uint64_t now_ns = 10 * (uint64_t)i;

		processes_fork(processes, CHILD + i, SHELL, now_ns);
		run(processes, CHILD + i, "/bin/ls", now_ns + 1);
		processes_leader_exit(processes, CHILD + i, 0);
		if (!sampled)
			sampled = process_ref(processes_at(processes, CHILD + i, now_ns + 2));
		processes_thin(processes, now_ns - 5, now_ns + 3);
		CHECK_STR(code_of(processes, CHILD + i, now_ns + 2), "/bin/ls");
		CHECK(processes_count(processes) < 2100);
	}
	CHECK_STR(space_find(sampled->space, 0x1000, 12)->mapping->path, "/bin/ls");
	CHECK_STR(code_of(processes, SHELL, 5), "/bin/sh");
	process_unref(sampled);
	processes_free(processes);
}

TEST(processes_older_than_the_agent_are_read_from_proc_on_a_worker)
{
	struct workers *workers;
	struct error err;

	CHECK_EQ(workers_new(2, &workers, &err), 0);

	struct processes *processes = make(false, workers);
	struct process *self = processes_at(processes, getpid(), 1);

	CHECK(!processes_load(processes, self));
	CHECK_EQ(poll(&(struct pollfd){ workers_fd(workers), POLLIN }, 1, 10000), 1);
	workers_collect(workers);
	CHECK(processes_load(processes, self));
	CHECK_CONTAINS(space_find(self->space, (uintptr_t)ignore, 1)->mapping->path, "unit-tests");
	CHECK_EQ(self->ancestors[0], getppid());
	processes_free(processes);
	workers_free(workers);
}

TEST(processes_get_back_the_mappings_that_had_no_room)
{
	struct workers *workers;
	struct error err;

	CHECK_EQ(workers_new(2, &workers, &err), 0);

	struct processes *processes = make(true, workers);

	memory_set_allowance(1000 * GIB);
	memory_note_held(900 * GIB);
	run(processes, getpid(), "/bin/first", 10);

	struct process *self = processes_at(processes, getpid(), 20);

	CHECK_EQ(processes_nr_dropped_mappings(processes), 1);
	CHECK_STR(self->space->exe_path, "/bin/first");
	processes_fork(processes, CHILD, getpid(), 15);
	self->load_failed_ns = 0;
	CHECK(processes_load(processes, self));
	memory_note_held(-900 * (int64_t)GIB);
	CHECK(!processes_load(processes, self));
	CHECK_EQ(poll(&(struct pollfd){ workers_fd(workers), POLLIN }, 1, 10000), 1);
	workers_collect(workers);
	CHECK(processes_load(processes, self));
	CHECK_CONTAINS(space_find(self->space, (uintptr_t)ignore, 20)->mapping->path, "unit-tests");

	const struct space *sibling = processes_at(processes, CHILD, 20)->space;

	CHECK(sibling->lacks_mappings && !space_find(sibling, (uintptr_t)ignore, 20));
	processes_free(processes);
	workers_free(workers);
}

TEST(processes_do_not_put_off_their_first_reading_for_a_mapping_that_had_no_room)
{
	struct processes *processes = make(true, NULL);
	const struct mapping_info info = { .start = 0x1000, .end = 0x2000, .mapped_ns = 10 };

	memory_set_allowance(1000 * GIB);
	memory_note_held(900 * GIB);
	processes_mmap(processes, SHELL, &info, "/lib/late.so");
	CHECK_EQ(processes_nr_dropped_mappings(processes), 1);
	CHECK_EQ(processes_at(processes, SHELL, 20)->load_failed_ns, 0);
	processes_free(processes);
}
