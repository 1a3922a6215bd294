#include "process/processes.h"

#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/memory.h"
#include "process/table.h"

#define STARTS_PER_THINNING 2048

struct processes *processes_new(const struct processes_options *options)
{
	struct processes *processes = xcalloc(1, sizeof(*processes));

	processes->options = *options;
	processes_share_mappings(processes);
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
	vec_fini(&processes->long_lists);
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
	process_detach(process, NULL);
	space_unref(process->space);
	free(process);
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
	processes_notify(processes, process, PROCESS_ENDED);
}

/* Makes @process its pid's latest image. */
static struct process *start(struct processes *processes, struct process *process,
			     enum process_change how)
{
	process->older = map_get(&processes->latest, process->pid);
	map_put(&processes->latest, process->pid, process);
	processes->nr_started++;
	end(processes, process->older, process->born_ns, true);
	processes_notify(processes, process, how);
	return process;
}

void processes_lose_track(struct processes *processes, struct process *process, uint64_t time_ns,
			  bool gone)
{
	time_ns = MAX(time_ns, process->born_ns);
	end(processes, process, time_ns, gone);
	processes_at(processes, process->pid, time_ns);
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
	    mapping_raw_off(span->mapping, info->start) != info->file_off)
		return false;
	/* One read from /proc has no generation, and would otherwise count as another file. */
	if (!span->mapping->info.ino_generation)
		mapping->info.ino_generation = 0;
	mapping->in_archive = span->mapping->in_archive;
	processes_bind(processes, process, mapping);
	return mapping->file &&
	       objfile_serial(mapping->file) == objfile_serial(span->mapping->file);
}

/* One that ended before @time_ns cannot see a change made then, since every span has its times. */
static bool is_shared_at(const struct space *space, uint64_t time_ns)
{
	return space->refs > 1 && (space->nr_running > 1 || time_ns < space->left_ns);
}

void process_unshare_space(struct process *process)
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
		process_unshare_space(process);

	struct space *space = process->space;
	size_t nr_before = space->nr_live;

	if (space_map(space, mapping))
		processes_notify(processes, process, PROCESS_REMAPPED);
	else if (space->nr_live != nr_before)
		processes_notify(processes, process, PROCESS_MAPPED);
}

void process_note_lack(struct process *process)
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
	size_t count = space_nr_spans(space);
	size_t nr_copied = is_shared_at(space, info->mapped_ns) ? count : 0;

	if (count == USUAL_MAPPINGS)
		processes_share_mappings(processes);
	if (count < processes->most_mappings &&
	    mapping_has_room(count, nr_copied * sizeof(struct span)))
		return true;

	const struct span *next = space_next(space, info->start);
	/* What is being read from /proc may have the one that it replaces. */
	bool replaces = process->loading || (next && next->node.start < info->end);

	if (replaces && count < 2 * processes->most_mappings &&
	    memory_has_room(MEMORY_FOR_LEAVES, nr_copied * sizeof(struct span)))
		return true;
	processes->nr_dropped_mappings++;
	if (replaces)
		processes_lose_track(processes, process, info->mapped_ns, false);
	else
		process_note_lack(process);
	return false;
}

void process_ignore(struct process *process)
{
	struct space *old = process->space;

	if (process->is_wanted || old->is_ignored || process->ended_ns != PROCESS_CURRENT)
		return;
	process->space = space_new();
	*process->space =
		(struct space){ .exe_path = old->exe_path ? xstrdup(old->exe_path) : NULL,
				.has_heap_library = old->has_heap_library,
				.preloads_heap_library = old->preloads_heap_library,
				.saw_exec = old->saw_exec,
				.is_ignored = true,
				.unsure_until_ns = MAX(old->remapped_ns, old->unsure_until_ns),
				.nr_running = 1,
				.refs = 1 };
	old->nr_running--;
	space_unref(old);
}

void processes_mmap(struct processes *processes, pid_t pid, const struct mapping_info *info,
		    const char *path)
{
	struct process *process = subject(processes, pid, info->mapped_ns);

	if (!process || info->start >= info->end)
		return;
	if (space_nr_spans(process->space) >= USUAL_MAPPINGS)
		process_ignore(process);
	if (process->space->is_ignored) {
		space_doubt(process->space, 0, info->mapped_ns + 1);
		return;
	}

	struct mapping *mapping = mapping_new(info, path);
	struct space *space = process->space;

	/* The kernel maps the program before its interpreter. */
	if (space->saw_exec && !space->exe_path && mapping->kind == MAPPING_FILE)
		space->exe_path = xstrdup(mapping->path);
	if (!changes_nothing(processes, process, mapping) && makes_room(processes, process, info))
		add_mapping(processes, process, mapping);
	mapping_unref(mapping);
}

void processes_leader_exit(struct processes *processes, pid_t pid, uint64_t time_ns)
{
	struct process *process = map_get(&processes->latest, pid);

	if (process) {
		process->leader_exited = true;
		process->leader_exit_ns = time_ns;
	}
}

void processes_lost_events(struct processes *processes, uint64_t from_ns, uint64_t until_ns)
{
	map_for_each(slot, &processes->latest) {
		struct process *process = slot->ptr;

		if (process->ended_ns != PROCESS_CURRENT)
			continue;
		space_doubt(process->space, from_ns, until_ns);
		process->leader_exited = true; /* for all we know */
		/* Only a key can tell whether a sample in between is of this image. */
		if (has_exited(process))
			end(processes, process,
			    MAX(process->key.start_ns ? until_ns : from_ns, process->born_ns),
			    true);
		else
			processes_notify(processes, process, PROCESS_DOUBTED);
	}
	processes->trusted_from_ns = until_ns;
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
	if (process->admission == ADMISSION_REFUSED)
		process_ignore(process);
	if (process->admission >= ADMISSION_GRANTED && process->key.pid && !process->sampled) {
		process->sampled = true;
		if (options->sampled)
			options->sampled(options->ctx, process);
	}
	return process->admission;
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
				.file_off = info->file_off,
				.in_archive = mapping->in_archive };

	memcpy(ref.ancestors, process->ancestors, sizeof(ref.ancestors));
	if (info->mapped_ns)
		ref.mapped_unix_ns = clock_unix_ns() - (clock_mono_ns() - info->mapped_ns);
	return ref;
}

/* After a fork, another process may still reach a file that the first no longer could. */
static bool is_bound_for(const struct mapping *mapping, const struct process *process)
{
	return mapping->file && (objfile_state(mapping->file) != OBJFILE_FAILED ||
				 mapping->bound_through == process->pid);
}

void processes_bind(struct processes *processes, const struct process *process,
		    struct mapping *mapping)
{
	struct objfile *old = mapping->file;

	if (mapping->origin == ORIGIN_UNCHECKED)
		processes_check_origin(processes, process, mapping);
	if (mapping_may_be_in_archive(mapping))
		mapping->in_archive = true;
	else if (mapping->kind == MAPPING_ANON || is_bound_for(mapping, process))
		return;

	struct objfiles *files = processes->options.files;
	struct file_ref ref = process_file_ref(process, mapping);

	/* A 32-bit process has another vDSO than ours, at an address that it can reach. */
	if (mapping->kind == MAPPING_VDSO)
		mapping->file = objfiles_get_vdso(files, ref.start > UINT32_MAX ? NULL : &ref);
	else
		mapping->file = objfiles_get(files, &ref);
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
	processes_share_mappings(processes);
}

uint64_t processes_nr_dropped_mappings(const struct processes *processes)
{
	return processes->nr_dropped_mappings;
}

size_t processes_count(const struct processes *processes)
{
	return processes->latest.len;
}
