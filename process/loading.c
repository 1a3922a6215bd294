/*
 * Reading a process's mappings from /proc, on a worker: for one that is older than the agent, that
 * we had been ignoring, or whose events were lost.
 */
#include "process/table.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "process/procfs.h"

/* Kernel threads fail every time, so this is not short. */
#define LOAD_RETRY_NS (30 * NS_PER_SEC)
/*
 * Lists of more lines than this are read one at a time, or they would take every worker. Each such
 * process then rests, for this many times as long as its reading took.
 */
#define LONG_LIST 4096
#define REST_FACTOR 100

struct load_job {
	struct job job;
	struct processes *processes;
	struct process *process;
	struct process *donor; /* a parent with the same mappings, in case the process is gone */
	pid_t pids[2];
	int taken_from; /* an index into pids, or -1 */
	uint64_t read_ns, cpu_ns;
	struct procfs_snapshot snapshot;
};

static void load_run(struct job *job)
{
	struct load_job *load = (struct load_job *)job;
	uint64_t cpu_before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

	load->read_ns = clock_mono_ns();
	for (int i = 0; i < 2 && load->taken_from < 0; i++)
		if (load->pids[i] && procfs_snapshot_take(&load->snapshot, load->pids[i]))
			load->taken_from = i;
	load->cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
}

static bool is_same_program(const char *before, const char *now)
{
	AUTO(free) char *bare_before = mapping_display_path(before);
	AUTO(free) char *bare_now = mapping_display_path(now);

	return strcmp(bare_before, bare_now) == 0;
}

/* Whether the events that we missed included an exec. If so, the old labels do not hold either. */
static bool shows_exec(const struct space *space, const struct procfs_snapshot *snapshot)
{
	if (space->exe_path && snapshot->exe_path &&
	    !is_same_program(space->exe_path, snapshot->exe_path))
		return true;
	vec_for_each(it, &snapshot->mappings) {
		if ((*it)->kind != MAPPING_VDSO)
			continue;
		space_for_each(span, space) if (span->mapping->kind == MAPPING_VDSO &&
						span->node.start != (*it)->info.start) return true;
	}
	return false;
}

static void take_snapshot(struct load_job *load)
{
	struct process *process = load->process;
	struct procfs_snapshot *snapshot = &load->snapshot;

	/* Those that share it may each have mapped something else. */
	if (process->space->lacks_mappings || process->space->unsure_until_ns)
		process_unshare_space(process);

	struct space *space = process->space;

	if (space->unsure_until_ns &&
	    space_verify(space, snapshot->mappings.items, snapshot->mappings.len, load->read_ns))
		processes_notify(load->processes, process, PROCESS_REMAPPED);
	vec_for_each(it, &snapshot->mappings)
		space_fill(space, *it);
	if (!space->exe_path)
		space->exe_path = TAKE(snapshot->exe_path);
	if (load->taken_from == 0)
		memcpy(process->ancestors, snapshot->ancestors, sizeof(process->ancestors));
	space->complete = true;
	space->lacks_mappings = false;
	if (snapshot->nr_dropped)
		process_note_lack(process);
	if (space_nr_spans(space) >= USUAL_MAPPINGS)
		processes_share_mappings(load->processes);
	if (snapshot->nr_lines > LONG_LIST)
		process->rests_until_ns = clock_mono_ns() + load->cpu_ns * REST_FACTOR;
}

static void read_next_long_list(struct processes *processes)
{
	if (processes->reads_long_list || !processes->long_lists.len)
		return;

	struct load_job *load = (struct load_job *)processes->long_lists.items[0];

	/* Make its room first, or the peak would be that of the others and all of its own. */
	processes_share_mappings(processes);
	load->snapshot.most_mappings = processes->most_mappings;
	processes->reads_long_list = true;
	workers_submit(processes->options.workers, &load->job);
	memmove(processes->long_lists.items, processes->long_lists.items + 1,
		--processes->long_lists.len * sizeof(struct job *));
}

static void queue_long_list(struct load_job *load)
{
	procfs_snapshot_fini(&load->snapshot);
	load->snapshot = (struct procfs_snapshot){};
	load->taken_from = -1;
	load->process->awaits_long_list = true;
	vec_push(&load->processes->long_lists, &load->job);
	read_next_long_list(load->processes);
}

static void load_done(struct job *job)
{
	struct load_job *load = (struct load_job *)job;
	struct processes *processes = load->processes;
	struct process *process = load->process;
	const struct process *source = load->taken_from == 1 ? load->donor : process;
	bool is_long_list = !load->snapshot.most_lines;

	if (!is_long_list && load->snapshot.nr_lines > LONG_LIST) {
		queue_long_list(load);
		return;
	}
	/* The snapshot is another program's if an exec came first. */
	processes->options.catch_up(processes->options.ctx);
	if (load->taken_from < 0 || source->ended_ns != PROCESS_CURRENT)
		process->load_failed_ns = clock_mono_ns();
	else if (process->space->unsure_until_ns && shows_exec(process->space, &load->snapshot))
		processes_lose_track(processes, process, process->space->unsure_from_ns, true);
	else
		take_snapshot(load);
	processes->nr_dropped_mappings += load->snapshot.nr_dropped;
	process->loading = process->awaits_long_list = false;
	processes_notify(processes, process, PROCESS_MAPPED);
	procfs_snapshot_fini(&load->snapshot);
	process_unref(load->donor);
	process_unref(process);
	free(load);
	if (is_long_list) {
		processes->reads_long_list = false;
		read_next_long_list(processes);
	}
}

static bool is_worth_reading(const struct processes *processes, const struct process *process,
			     uint64_t time_ns)
{
	const struct space *space = process->space;
	size_t count = space_nr_spans(space);
	uint64_t now_ns = clock_mono_ns();

	if (now_ns < process->rests_until_ns)
		return false;
	if (space->complete && !space_is_sure_at(space, time_ns))
		return process->ended_ns == PROCESS_CURRENT &&
		       process->load_failed_ns < space->unsure_until_ns;
	if (process->load_failed_ns && now_ns - process->load_failed_ns < LOAD_RETRY_NS)
		return false;
	return !space->complete || (count < processes->most_mappings && mapping_has_room(count, 0));
}

bool processes_load_as_of(struct processes *processes, struct process *process, uint64_t time_ns)
{
	process->is_wanted = true;
	if (process->space->is_ignored) {
		process_unshare_space(process);
		process->space->is_ignored = false;
	}

	const struct space *space = process->space;

	if (space->complete && !space->lacks_mappings && space_is_sure_at(space, time_ns))
		return true;
	if (process->loading)
		return false;
	if (!is_worth_reading(processes, process, time_ns))
		return true;

	struct process *parent = map_get(&processes->latest, process->ancestors[0]);
	struct load_job *load = xmalloc(sizeof(*load));

	*load = (struct load_job){ .job = { .run = load_run, .done = load_done },
				   .processes = processes,
				   .process = process_ref(process),
				   .taken_from = -1,
				   .snapshot = { .most_mappings = processes->most_mappings,
						 .most_lines = LONG_LIST } };
	if (process->ended_ns == PROCESS_CURRENT)
		load->pids[0] = process->pid;
	if (parent && parent->space == space && !space->lacks_mappings && !space->unsure_until_ns) {
		load->donor = process_ref(parent);
		load->pids[1] = parent->pid;
	}
	process->loading = true;
	process->load_started_ns = clock_mono_ns();
	if (process->rests_until_ns)
		queue_long_list(load);
	else
		workers_submit(processes->options.workers, &load->job);
	return false;
}

bool processes_load(struct processes *processes, struct process *process)
{
	return processes_load_as_of(processes, process, UINT64_MAX);
}
