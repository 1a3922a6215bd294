#include "process/processes.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"
#include "process/procfs.h"

/* Kernel threads fail every time, so this is not short. */
#define LOAD_RETRY_NS (30 * NS_PER_SEC)
#define STARTS_PER_THINNING 2048

struct processes {
	struct processes_options options;
	struct map latest; /* pid to process; each owns the one before it */
	uint64_t trusted_from_ns, nr_dropped_mappings;
	size_t nr_started; /* since ended ones were last dropped */
};

struct processes *processes_new(const struct processes_options *options)
{
	struct processes *processes = xcalloc(1, sizeof(*processes));

	processes->options = *options;
	return processes;
}

static void drop_chain(struct process *process)
{
	while (process) {
		struct process *older = TAKE(process->older);

		process_unref(process);
		process = older;
	}
}

void processes_free(struct processes *processes)
{
	if (!processes)
		return;
	map_for_each(slot, &processes->latest)
		drop_chain(slot->ptr);
	map_fini(&processes->latest);
	free(processes);
}

struct process *process_ref(struct process *process)
{
	process->refs++;
	return process;
}

void process_unref(struct process *process)
{
	if (!process || --process->refs)
		return;
	space_unref(process->space);
	free(process);
}

struct process *process_watch(struct process *process)
{
	process->watchers++;
	return process_ref(process);
}

void process_unwatch(struct process *process)
{
	process->watchers--;
	process_unref(process);
}

bool process_is_needed(const struct process *process)
{
	return process->refs > process->watchers;
}

static bool has_exited(const struct process *process)
{
	return kill(process->pid, 0) < 0 && errno == ESRCH;
}

bool process_is_running(const struct process *process)
{
	return process->ended_ns == PROCESS_CURRENT &&
	       !(process->leader_exited && has_exited(process));
}

bool process_was_gone(const struct process *process, uint64_t time_ns)
{
	return process->ended_ns <= time_ns && (process->gone || has_exited(process));
}

static void notify(struct processes *processes, struct process *process, enum process_change change)
{
	processes->options.changed(processes->options.ctx, process, change);
}

static struct process *process_new(pid_t pid, uint64_t born_ns, struct space *space)
{
	struct process *process = xmalloc(sizeof(*process));

	*process = (struct process){ .pid = pid,
				     .born_ns = born_ns,
				     .ended_ns = PROCESS_CURRENT,
				     .space = space,
				     .refs = 1 };
	space->nr_running++;
	return process;
}

static struct process *process_new_unknown(pid_t pid, uint64_t born_ns)
{
	struct process *process = process_new(pid, born_ns, space_new());

	process->leader_exited = true; /* for all we know */
	return process;
}

static void end(struct processes *processes, struct process *process, uint64_t time_ns, bool gone)
{
	if (!process || process->ended_ns != PROCESS_CURRENT)
		return;
	process->ended_ns = time_ns;
	process->gone = gone;
	process->space->nr_running--;
	process->space->left_ns = MAX(process->space->left_ns, time_ns);
	notify(processes, process, PROCESS_ENDED);
}

/* Makes @process its pid's latest image. */
static struct process *start(struct processes *processes, struct process *process,
			     enum process_change how)
{
	process->older = map_get(&processes->latest, process->pid);
	map_put(&processes->latest, process->pid, process);
	processes->nr_started++;
	end(processes, process->older, process->born_ns, true);
	notify(processes, process, how);
	return process;
}

/* The image that an event is about, or NULL if we do not follow @pid. */
static struct process *subject(struct processes *processes, pid_t pid, uint64_t time_ns)
{
	struct process *process = map_get(&processes->latest, pid);

	if (pid <= 0 || time_ns < processes->trusted_from_ns)
		return NULL;
	if (process && process->ended_ns == PROCESS_CURRENT)
		return process;
	return processes->options.track_all ? processes_at(processes, pid, time_ns) : NULL;
}

void processes_fork(struct processes *processes, pid_t pid, pid_t parent_pid, uint64_t time_ns)
{
	if (pid <= 0 || time_ns < processes->trusted_from_ns)
		return;

	struct process *parent = subject(processes, parent_pid, time_ns);
	struct process *previous = map_get(&processes->latest, pid);

	if (!processes->options.track_all && !(parent && processes->options.track_children)) {
		if (previous && previous->born_ns < time_ns)
			end(processes, previous, time_ns, true);
		return;
	}

	struct process *child =
		process_new(pid, time_ns, parent ? space_ref(parent->space) : space_new());

	if (parent) {
		child->ancestors[0] = parent_pid;
		memcpy(child->ancestors + 1, parent->ancestors,
		       sizeof(child->ancestors) - sizeof(pid_t));
	}
	start(processes, child, PROCESS_FORKED);
}

void processes_exec(struct processes *processes, pid_t pid, uint64_t time_ns)
{
	struct process *before = subject(processes, pid, time_ns);

	if (!before)
		return;

	struct process *after = process_new(pid, time_ns, space_new());

	after->space->complete = after->space->saw_exec = true;
	memcpy(after->ancestors, before->ancestors, sizeof(after->ancestors));
	start(processes, after, PROCESS_STARTED);
}

/* mprotect reports a mapping again, as does a library that is reloaded where it was. */
static bool changes_nothing(struct processes *processes, struct process *process,
			    struct mapping *mapping)
{
	const struct mapping_info *info = &mapping->info;
	const struct span *span = space_find(process->space, info->start, info->mapped_ns);

	if (!span || span->node.end < info->end || !span->mapping->file ||
	    span->mapping->info.ino != info->ino ||
	    mapping_file_off(span->mapping, info->start) != info->file_off)
		return false;
	/* One read from /proc has no generation, and would otherwise count as another file. */
	if (!span->mapping->info.ino_generation)
		mapping->info.ino_generation = 0;
	processes_bind(processes, process, mapping);
	return mapping->file &&
	       objfile_serial(mapping->file) == objfile_serial(span->mapping->file);
}

/* One that ended before @time_ns cannot see a change made then, since every span has its times. */
static bool is_shared_at(const struct space *space, uint64_t time_ns)
{
	return space->refs > 1 && (space->nr_running > 1 || time_ns < space->left_ns);
}

static void unshare_space(struct process *process)
{
	bool is_running = process->ended_ns == PROCESS_CURRENT;

	process->space->nr_running -= is_running;
	space_unshare(&process->space);
	process->space->nr_running += is_running;
}

static void add_mapping(struct processes *processes, struct process *process,
			struct mapping *mapping)
{
	if (is_shared_at(process->space, mapping->info.mapped_ns))
		unshare_space(process);

	struct space *space = process->space;
	size_t nr_before = space->nr_live;

	if (space_map(space, mapping))
		notify(processes, process, PROCESS_REMAPPED);
	else if (space->nr_live != nr_before)
		notify(processes, process, PROCESS_MAPPED);
}

static void note_lack(struct process *process)
{
	process->space->lacks_mappings = true;
	if (process->space->complete)
		process->load_failed_ns = clock_mono_ns();
}

/*
 * A mapping that we leave out only cuts stacks short, unless it replaces one that we know. If there
 * is no room even for that, all that we knew of the process goes.
 */
static bool makes_room(struct processes *processes, struct process *process,
		       const struct mapping_info *info)
{
	const struct space *space = process->space;
	size_t nr_copied =
		is_shared_at(space, info->mapped_ns) ? space->nr_live + space->nr_retired : 0;

	if (mapping_has_room(space->nr_live + space->nr_retired, nr_copied * sizeof(struct span)))
		return true;

	const struct span *next = space_next(space, info->start);
	/* What is being read from /proc may have the one that it replaces. */
	bool replaces = process->loading || (next && next->node.start < info->end);

	if (replaces && memory_has_room(MEMORY_FOR_LEAVES, nr_copied * sizeof(struct span)))
		return true;
	processes->nr_dropped_mappings++;
	if (replaces) {
		end(processes, process, info->mapped_ns, false);
		processes_at(processes, process->pid, info->mapped_ns);
	} else {
		note_lack(process);
	}
	return false;
}

void processes_mmap(struct processes *processes, pid_t pid, const struct mapping_info *info,
		    const char *path)
{
	struct process *process = subject(processes, pid, info->mapped_ns);

	if (!process || info->start >= info->end)
		return;

	struct mapping *mapping = mapping_new(info, path);
	struct space *space = process->space;

	/* The kernel maps the program before its interpreter. */
	if (space->saw_exec && !space->exe_path && mapping->kind == MAPPING_FILE)
		space->exe_path = xstrdup(mapping->path);
	if (!changes_nothing(processes, process, mapping) && makes_room(processes, process, info))
		add_mapping(processes, process, mapping);
	mapping_unref(mapping);
}

void processes_leader_exit(struct processes *processes, pid_t pid)
{
	struct process *process = map_get(&processes->latest, pid);

	if (process)
		process->leader_exited = true;
}

void processes_lost_events(struct processes *processes, uint64_t from_ns, uint64_t until_ns)
{
	VEC(pid_t) pids = {};

	map_for_each(slot, &processes->latest) {
		struct process *process = slot->ptr;
		bool lives = process->ended_ns == PROCESS_CURRENT && !has_exited(process);

		if (lives)
			vec_push(&pids, process->pid);
		end(processes, process, MAX(from_ns, process->born_ns), !lives);
	}
	processes->trusted_from_ns = until_ns;
	vec_for_each(pid, &pids)
		start(processes, process_new_unknown(*pid, until_ns), PROCESS_STARTED);
	vec_fini(&pids);
}

struct process *processes_at(struct processes *processes, pid_t pid, uint64_t time_ns)
{
	struct process *newer = NULL, *process = map_get(&processes->latest, pid);

	for (; process && process->born_ns > time_ns; process = process->older)
		newer = process;
	if (process && time_ns < process->ended_ns)
		return process;

	struct process *unknown = process_new_unknown(pid, process ? process->ended_ns : 0);

	if (!newer)
		return start(processes, unknown, PROCESS_STARTED);
	unknown->ended_ns = newer->born_ns;
	unknown->older = process;
	newer->older = unknown;
	return unknown;
}

struct process *processes_for_key(struct processes *processes, const struct process_key *key,
				  uint64_t time_ns)
{
	struct process *process = processes_at(processes, (pid_t)key->pid, time_ns);

	if (process->key.pid && memcmp(&process->key, key, sizeof(*key)) != 0) {
		/* It changed with no event to say so. */
		end(processes, process, time_ns, true);
		process->ended_ns = time_ns;
		process = processes_at(processes, (pid_t)key->pid, time_ns);
	}
	process->key = *key;
	return process;
}

struct process *processes_find(const struct processes *processes, pid_t pid)
{
	return map_get(&processes->latest, pid);
}

enum admission processes_admit(struct processes *processes, struct process *process,
			       const struct trace_head *sample)
{
	const struct processes_options *options = &processes->options;

	process->admission =
		options->admit ? options->admit(options->ctx, process, sample) : ADMISSION_GRANTED;
	if (process->admission >= ADMISSION_GRANTED && process->key.pid && !process->sampled) {
		process->sampled = true;
		if (options->sampled)
			options->sampled(options->ctx, process);
	}
	return process->admission;
}

struct load_job {
	struct job job;
	struct processes *processes;
	struct process *process;
	struct process *donor; /* a parent with the same mappings, in case the process is gone */
	pid_t pids[2];
	int taken_from; /* an index into pids, or -1 */
	struct procfs_snapshot snapshot;
};

static void load_run(struct job *job)
{
	struct load_job *load = (struct load_job *)job;

	for (int i = 0; i < 2 && load->taken_from < 0; i++)
		if (load->pids[i] && procfs_snapshot_take(&load->snapshot, load->pids[i]))
			load->taken_from = i;
}

static void load_done(struct job *job)
{
	struct load_job *load = (struct load_job *)job;
	struct processes *processes = load->processes;
	struct process *process = load->process;
	const struct process *source = load->taken_from == 1 ? load->donor : process;

	/* The snapshot is another program's if an exec came first. */
	processes->options.catch_up(processes->options.ctx);
	if (load->taken_from >= 0 && source->ended_ns == PROCESS_CURRENT) {
		/* Those that share it may each have mapped something else. */
		if (process->space->lacks_mappings)
			unshare_space(process);
		vec_for_each(it, &load->snapshot.mappings)
			space_fill(process->space, *it);
		if (!process->space->exe_path)
			process->space->exe_path = TAKE(load->snapshot.exe_path);
		if (source == process)
			memcpy(process->ancestors, load->snapshot.ancestors,
			       sizeof(process->ancestors));
		process->space->complete = true;
		process->space->lacks_mappings = false;
		if (load->snapshot.nr_dropped)
			note_lack(process);
	} else {
		process->load_failed_ns = clock_mono_ns();
	}
	processes->nr_dropped_mappings += load->snapshot.nr_dropped;
	process->loading = false;
	notify(processes, process, PROCESS_MAPPED);
	procfs_snapshot_fini(&load->snapshot);
	process_unref(load->donor);
	process_unref(process);
	free(load);
}

bool processes_load(struct processes *processes, struct process *process)
{
	const struct space *space = process->space;

	if (space->complete && !space->lacks_mappings)
		return true;
	if (process->loading)
		return false;
	if (process->load_failed_ns && clock_mono_ns() - process->load_failed_ns < LOAD_RETRY_NS)
		return true;
	if (space->complete && !mapping_has_room(space->nr_live + space->nr_retired, 0))
		return true;

	struct process *parent = map_get(&processes->latest, process->ancestors[0]);
	struct load_job *load = xmalloc(sizeof(*load));

	*load = (struct load_job){ .job = { .run = load_run, .done = load_done },
				   .processes = processes,
				   .process = process_ref(process),
				   .taken_from = -1 };
	if (process->ended_ns == PROCESS_CURRENT)
		load->pids[0] = process->pid;
	if (parent && parent->space == space && !space->lacks_mappings) {
		load->donor = process_ref(parent);
		load->pids[1] = parent->pid;
	}
	process->loading = true;
	workers_submit(processes->options.workers, &load->job);
	return false;
}

struct file_ref process_file_ref(const struct process *process, const struct mapping *mapping)
{
	const struct mapping_info *info = &mapping->info;
	struct file_ref ref = { .dev_major = info->dev_major,
				.dev_minor = info->dev_minor,
				.ino = info->ino,
				.ino_generation = info->ino_generation,
				.path = mapping->path,
				.pid = process->pid,
				.start = info->start,
				.end = info->end,
				.file_off = info->file_off };

	memcpy(ref.ancestors, process->ancestors, sizeof(ref.ancestors));
	if (info->mapped_ns)
		ref.mapped_unix_ns = clock_unix_ns() - (clock_mono_ns() - info->mapped_ns);
	return ref;
}

void processes_bind(struct processes *processes, const struct process *process,
		    struct mapping *mapping)
{
	struct objfile *old = mapping->file;

	/* After a fork, another process may still reach a file that the first no longer could. */
	if (mapping->kind == MAPPING_ANON || (old && (objfile_state(old) != OBJFILE_FAILED ||
						      mapping->bound_through == process->pid)))
		return;

	struct file_ref ref = process_file_ref(process, mapping);

	mapping->file = mapping->kind == MAPPING_VDSO ?
				objfiles_get_vdso(processes->options.files) :
				objfiles_get(processes->options.files, &ref);
	mapping->bound_through = process->pid;
	mapping->bound_ns = clock_mono_ns();
	objfile_unref(old);
}

void processes_notice_exits(struct processes *processes, uint64_t now_ns)
{
	/* A process lives until its last thread exits, and the events do not say which that is. */
	map_for_each(slot, &processes->latest) {
		struct process *process = slot->ptr;

		if (!process_is_running(process))
			end(processes, process, now_ns, true);
	}
}

static bool drop_ended_of_pid(struct map_slot *slot, void *ctx)
{
	uint64_t time_ns = *(uint64_t *)ctx;
	struct process **link = (struct process **)&slot->ptr;

	while (*link && (*link)->ended_ns >= time_ns)
		link = &(*link)->older;
	drop_chain(TAKE(*link));
	return slot->ptr;
}

static void drop_ended(struct processes *processes, uint64_t time_ns)
{
	map_filter(&processes->latest, drop_ended_of_pid, &time_ns);
	processes->nr_started = 0;
}

void processes_thin(struct processes *processes, uint64_t time_ns, uint64_t now_ns)
{
	if (processes->nr_started < STARTS_PER_THINNING)
		return;
	processes_notice_exits(processes, now_ns);
	drop_ended(processes, time_ns);
}

void processes_reap(struct processes *processes, uint64_t time_ns)
{
	drop_ended(processes, time_ns);
	map_for_each(slot, &processes->latest)
		for (struct process *process = slot->ptr; process; process = process->older)
			space_prune(process->space, time_ns);
}

uint64_t processes_nr_dropped_mappings(const struct processes *processes)
{
	return processes->nr_dropped_mappings;
}

size_t processes_count(const struct processes *processes)
{
	return processes->latest.len;
}
