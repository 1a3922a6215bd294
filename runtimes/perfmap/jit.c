#include "runtimes/perfmap/jit.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "runtimes/perfmap/jit_file.h"
#include "runtimes/perfmap/jit_owner.h"

#define MAX_FILE_BYTES (16 * MIB) /* of one file's table */
#define MAX_TOTAL_BYTES (64 * MIB)
#define LEAST_KEPT_BYTES (4 * KIB)
#define MAX_SOURCES 4096
#define MAX_THREADS 4
#define READ_LIMIT_NS NS_PER_SEC
#define EXIT_CHECK_NS NS_PER_SEC

enum task {
	TASK_NONE,
	TASK_OPEN,
	TASK_READ,
	TASK_LAST_READ,
};

struct dump_mapping {
	uint64_t start, end;
	pid_t named_pid; /* 0 if there is none */
};

struct jit_process {
	struct process_attachment attachment;
	struct job job;
	struct jit *jit;
	struct process *process; /* a reference while a task is waiting or running */
	enum task next, running;
	bool closed, warned;
	uint64_t asked_ns; /* when a window last asked for a read */
	size_t bytes; /* its share of the total; while a read runs, the most that it may take */
	struct dump_mapping seen_dump;

	/* The worker's, while a task runs. */
	struct dump_mapping dump_mapping;
	bool may_be_alive;
	struct jit_owner owner;
	struct jit_file map, dump;
	size_t file_room; /* how much each file may grow in the task that is running */
	uint64_t read_limit_ns;
};

struct jit {
	struct workers *workers;
	struct map sources; /* by their own address */
	struct map changed; /* processes to look at, by address; each holds a reference */
	size_t bytes;
	unsigned int nr_running;
	uint64_t check_due_ns;
	bool has_waiting;
};

int jit_new(struct jit **out, struct error *err)
{
	AUTO(jit) struct jit *jit = xcalloc(1, sizeof(*jit));

	if (workers_new(MAX_THREADS, &jit->workers, err) < 0)
		return error_code(err);
	*out = TAKE(jit);
	return 0;
}

static void source_free(void *attachment)
{
	struct jit_process *source = attachment;

	map_remove(&source->jit->sources, (uintptr_t)source);
	source->jit->bytes -= source->bytes;
	jit_file_fini(&source->map);
	jit_file_fini(&source->dump);
	cleanup_fd(&source->owner.tmp_fd);
	free(source);
}

static const struct attachment_kind jit_kind = { source_free };

void jit_free(struct jit *jit)
{
	if (!jit)
		return;

	AUTO(map) struct map sources = jit->sources;

	jit->sources = (struct map){};
	workers_free(jit->workers);
	map_for_each(slot, &sources) {
		struct jit_process *source = slot->ptr;
		struct process *waiting = source->next ? source->process : NULL;

		if (source->running)
			continue; /* an abandoned worker may still write to it */
		process_detach(source->process, &jit_kind);
		process_unref(waiting);
	}
	map_for_each(slot, &jit->changed)
		process_unref(slot->ptr);
	map_fini(&jit->changed);
	free(jit);
}

static void open_files(struct jit_process *source)
{
	const struct dump_mapping *dump = &source->dump_mapping;
	bool alive = source->may_be_alive && jit_owner_refresh(&source->owner);

	if (alive && dump->named_pid && source->dump.fd < 0)
		source->dump.fd = jit_owner_open_dump(&source->owner, dump->named_pid, dump->start,
						      dump->end);
	/* A file that was put in place of the first wins, unless it may be a later process's. */
	if (!alive && source->map.fd >= 0)
		return;

	int fd = jit_owner_open_map(&source->owner);

	if (fd >= 0) {
		cleanup_fd(&source->map.fd);
		source->map.fd = fd;
	}
}

static void read_file(const struct jit_process *source, struct jit_file *file)
{
	jit_file_read(file, MIN(jit_table_bytes(&file->table) + source->file_room, MAX_FILE_BYTES),
		      clock_mono_ns() + source->read_limit_ns);
}

static void run_task(struct job *job)
{
	struct jit_process *source = CONTAINER_OF(job, struct jit_process, job);

	open_files(source);
	if (source->running == TASK_OPEN)
		return;
	read_file(source, &source->dump);
	read_file(source, &source->map);
	if (source->running == TASK_LAST_READ) {
		cleanup_fd(&source->dump.fd);
		cleanup_fd(&source->map.fd);
		cleanup_fd(&source->owner.tmp_fd);
	}
}

static void set_bytes(struct jit_process *source, size_t bytes)
{
	source->jit->bytes += bytes - source->bytes;
	source->bytes = bytes;
}

static size_t budget_bytes(void)
{
	return memory_share(MAX_TOTAL_BYTES, SHARE_PERF_MAPS);
}

static size_t table_bytes(const struct jit_process *source)
{
	return jit_table_bytes(&source->map.table) + jit_table_bytes(&source->dump.table);
}

static void finish_task(struct job *job)
{
	struct jit_process *source = CONTAINER_OF(job, struct jit_process, job);

	source->running = TASK_NONE;
	source->jit->nr_running--;
	set_bytes(source, table_bytes(source));
	if (!source->warned && (source->map.overflowed || source->dump.overflowed)) {
		log_warn(
			"pid %d names more generated code than we keep; the oldest loses its names",
			source->process->pid);
		source->warned = true;
	}
	if (!source->next)
		process_unref(source->process);
}

/* The idle source with the most bytes or, if @smallest_waiting, the waiting one with the least. */
static struct jit_process *pick_source(const struct jit *jit, bool smallest_waiting)
{
	struct jit_process *best = NULL;

	map_for_each(slot, &jit->sources) {
		struct jit_process *source = slot->ptr;

		if (source->running || (smallest_waiting && !source->next))
			continue;
		if (!best || (source->bytes < best->bytes) == smallest_waiting)
			best = source;
	}
	return best;
}

/* Takes from the largest tables, so that @source has room to grow until it is as large. */
static void make_room(struct jit *jit, const struct jit_process *source)
{
	while (jit->bytes > budget_bytes() / 8 * 7) {
		struct jit_process *largest = pick_source(jit, false);

		if (largest->bytes <= MAX(source->bytes, LEAST_KEPT_BYTES) * 2)
			return;
		jit_file_shrink(&largest->map, largest->bytes / 2);
		jit_file_shrink(&largest->dump, largest->bytes / 4);
		set_bytes(largest, table_bytes(largest));
	}
}

static void start_task(struct jit_process *source)
{
	struct jit *jit = source->jit;

	if (source->next != TASK_OPEN)
		make_room(jit, source);

	size_t room = budget_bytes() - MIN(jit->bytes, budget_bytes());

	source->running = source->next;
	source->next = TASK_NONE;
	source->dump_mapping = source->seen_dump;
	source->may_be_alive = !process_was_gone(source->process, clock_mono_ns());
	/* Half of the room, so that reads beside this one have some too. */
	source->file_room = room / 4;
	/* A shortage may pass, and dropped names never come back. So it only puts off the rest. */
	source->read_limit_ns = READ_LIMIT_NS;
	if (source->running == TASK_READ && !memory_has_room(MEMORY_FOR_STACKS, room / 2))
		source->read_limit_ns = 0;
	if (source->running != TASK_OPEN)
		set_bytes(source, MIN(source->bytes + 2 * source->file_room, 2 * MAX_FILE_BYTES));
	jit->nr_running++;
	workers_submit(jit->workers, &source->job);
}

static void start_waiting(struct jit *jit)
{
	if (!jit->has_waiting)
		return;
	/* Small tables are quick to read, and must not wait behind large ones. */
	for (struct jit_process *source;
	     jit->nr_running < MAX_THREADS && (source = pick_source(jit, true));)
		start_task(source);
	jit->has_waiting = false;
	map_for_each(slot, &jit->sources)
		jit->has_waiting |= ((struct jit_process *)slot->ptr)->next != TASK_NONE;
}

static void ask(struct jit_process *source, enum task task)
{
	if (source->closed)
		return;
	if (!source->next && !source->running)
		process_ref(source->process);
	source->next = MAX(source->next, task);
	source->closed = task == TASK_LAST_READ;
	source->jit->has_waiting = true;
}

bool jit_may_name(const struct mapping *mapping)
{
	return mapping->may_be_generated && !mapping_index(mapping);
}

static struct jit_process *source_new(struct jit *jit, struct process *process)
{
	struct jit_process *source = xmalloc(sizeof(*source));

	*source = (struct jit_process){ .job = { .run = run_task, .done = finish_task },
					.jit = jit,
					.process = process,
					.owner = { .pid = process->pid, .tmp_fd = -1 },
					.map = { .fd = -1 },
					.dump = { .fd = -1, .is_dump = true } };
	/* The pid's start time does not tell of an exec. */
	if (process->space->saw_exec)
		source->owner.born_unix_ns = clock_unix_ns() - (clock_mono_ns() - process->born_ns);
	map_put(&jit->sources, (uintptr_t)source,
		process_attach(process, &jit_kind, &source->attachment));
	ask(source, TASK_OPEN);
	return source;
}

static void look_at(struct jit *jit, struct process *process)
{
	struct jit_process *source = process_attached(process, &jit_kind);
	const struct mapping *mapped = process->space->jit_dump;
	bool generates_code = mapped || process->space->may_generate_code;
	struct dump_mapping dump = {};

	if (mapped)
		dump = (struct dump_mapping){ mapped->info.start, mapped->info.end,
					      mapping_jit_dump_pid(mapped) };
	if (!source && generates_code && jit->sources.len < MAX_SOURCES)
		source = source_new(jit, process);
	if (source && dump.start != source->seen_dump.start) {
		source->seen_dump = dump;
		ask(source, TASK_OPEN);
	}
}

void jit_notice(struct jit *jit, struct process *process)
{
	if (process->sampled && !map_get(&jit->changed, (uintptr_t)process))
		map_put(&jit->changed, (uintptr_t)process, process_ref(process));
}

static void check_exit(struct jit_process *source)
{
	const struct process *process = source->process;

	if (process->ended_ns != PROCESS_CURRENT ||
	    (!source->closed && kill(process->pid, 0) < 0 && errno == ESRCH))
		ask(source, TASK_LAST_READ);
}

int jit_fd(const struct jit *jit)
{
	return workers_fd(jit->workers);
}

uint64_t jit_due_ns(const struct jit *jit)
{
	return jit->changed.len ? 0 : jit->sources.len ? jit->check_due_ns : UINT64_MAX;
}

void jit_run(struct jit *jit, bool readable, uint64_t now_ns)
{
	if (readable)
		workers_collect(jit->workers);
	map_for_each(slot, &jit->changed) {
		look_at(jit, slot->ptr);
		process_unref(slot->ptr);
	}
	map_fini(&jit->changed);
	if (now_ns >= jit->check_due_ns) {
		map_for_each(slot, &jit->sources)
			check_exit(slot->ptr);
		jit->check_due_ns = clock_next_tick_ns(now_ns, EXIT_CHECK_NS);
	}
	start_waiting(jit);
}

void jit_update(struct jit *jit, struct process *process, uint64_t since_ns)
{
	if (!process_attached(process, &jit_kind))
		look_at(jit, process);

	struct jit_process *source = process_attached(process, &jit_kind);

	if (source && source->asked_ns <= since_ns) {
		/* Even if it is closed: its last read may be under way, and is then waited for. */
		source->asked_ns = clock_mono_ns();
		ask(source, TASK_READ);
		start_waiting(jit);
	}
}

bool jit_is_updating(const struct jit *jit, uint64_t since_ns)
{
	map_for_each(slot, &jit->sources) {
		const struct jit_process *source = slot->ptr;

		if ((source->running || source->next) && source->asked_ns > since_ns)
			return true;
	}
	return false;
}

const char *jit_name(const struct process *process, uint64_t addr, struct jit_times times)
{
	const struct jit_process *source = process_attached(process, &jit_kind);

	/* An open touches neither table. */
	if (!source || source->running > TASK_OPEN)
		return NULL;
	return jit_file_find(&source->dump, addr, times) ?:
							   jit_file_find(&source->map, addr, times);
}
