/* An instance's work on a worker. One job serves all the traces that were waiting when it began. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/units.h"
#include "runtimes/instance_private.h"

/* Processes whose memory does not answer must leave workers for everything else. */
#define MAX_RUNNING 6
/* A job that has taken this long gives up its place, and gets a worker of its own. */
#define STUCK_NS (2 * NS_PER_SEC)
#define MAX_STUCK 64
/*
 * A process can make its tables as slow to read as it likes. It gets a burst, and then this rate.
 */
#define MAX_WORK (100 << 20)   /* reads: about a second's worth */
#define WORK_PER_MS (10 << 10) /* about a tenth of a core */
#define MAX_NAMES_BYTES (16 * MIB)

static void run_job(struct job *job)
{
	struct runtime_instance *instance = CONTAINER_OF(job, struct runtime_instance, job);
	const struct jit_module *module = instance->runtime->jit;
	AUTO(free)
	struct target_reader *r =
		target_reader_new(instance->pid, instance->pid ? instance->work_left : 0);
	struct error err;

	if (instance->attaches) {
		if (module->attach(&instance->file, instance->code_addr, r, &instance->target,
				   &err) < 0)
			instance->err = xmemdup(&err, sizeof(err));
		instance->work_left = r->work_left;
		return;
	}
	vec_for_each(copy, &instance->copies)
		code_copy_step(*copy, module->walker, &instance->target, r);
	naming_run(instance->namings.items, instance->namings.len, module, instance->target.state,
		   &instance->assemblies, r);
	instance->work_left = r->work_left;
}

static uint64_t key_of(const struct code_trace *trace, const struct code_entry *entry)
{
	return code_frame_key(&entry->frame, trace->thread, entry->pc);
}

/* Looks the untried entries up in the cache. True if any remain. */
static bool recall_names(struct runtime_instance *instance, struct code_trace *trace)
{
	bool lacks_some = false;

	vec_for_each(entry, &trace->entries) {
		if (entry->is_tried)
			continue;
		entry->name =
			code_name_ref(name_cache_find(&instance->names, key_of(trace, entry)));
		entry->is_tried = entry->name;
		lacks_some |= !entry->name;
	}
	return lacks_some;
}

static void plan_job(struct runtime_instance *instance)
{
	AUTO(map) struct map planned = {};
	uint64_t now_ns = clock_mono_ns(), idle_ms = (now_ns - instance->paid_ns) / NS_PER_MS;

	instance->work_left =
		MIN(instance->work_left + MIN(idle_ms, MAX_WORK) * WORK_PER_MS, MAX_WORK);
	instance->paid_ns += idle_ms * NS_PER_MS;
	instance->attaches = instance->state == INSTANCE_ATTACHING;
	/* Once it has ended, its pid may be another program's. */
	instance->pid = process_is_running(instance->process) ? instance->process->pid : 0;
	vec_for_each(it, &instance->waiting) {
		struct code_trace *trace = *it;

		vec_push(&instance->served, trace);
		if (trace->wants_step)
			vec_push(&instance->copies, trace->copy);
		if (trace->wants_step || !recall_names(instance, trace))
			continue;
		vec_for_each(entry, &trace->entries) {
			if (entry->is_tried || map_get_num(&planned, key_of(trace, entry)))
				continue;
			map_put_num(&planned, key_of(trace, entry), 1);
			vec_push(&instance->namings,
				 (struct naming){ entry->frame, entry->pc, trace->thread });
		}
	}
	instance->waiting.len = 0;
}

/*
 * Takes from the process that has most. False if traces hold so many names that there is no room.
 */
static bool make_room(struct instances *all)
{
	uint64_t share = memory_share(MAX_NAMES_BYTES, SHARE_CODE_NAMES);

	for (;;) {
		struct runtime_instance *largest = NULL;
		size_t bytes = code_names_bytes();

		map_for_each(slot, &all->with_runtime) {
			struct runtime_instance *it = slot->ptr;

			bytes += name_cache_bytes(&it->names);
			if (name_cache_bytes(&it->names) >
			    (largest ? name_cache_bytes(&largest->names) : 0))
				largest = it;
		}
		if (bytes <= share / 2 || !largest)
			return bytes <= share;
		name_cache_age(&largest->names);
	}
}

static void keep_names(struct runtime_instance *instance, struct map *results)
{
	bool has_room = !instance->namings.len || make_room(instance->all);

	vec_for_each(it, &instance->namings) {
		uint64_t key = code_frame_key(&it->frame, it->thread, it->pc);

		map_put(results, key, it);
		if (!has_room) {
			free(TAKE(it->name));
			free(TAKE(it->function));
		}
		if (!it->name)
			continue;
		assemblies_mark(it->name, it->place, instance->all->files);
		it->place.offset = INDEX_NO_IL_OFFSET;
		assemblies_mark(it->function, it->place, instance->all->files);
		it->name = code_name_share(it->name);
		it->function = code_name_share(it->function);
		name_cache_add(&instance->names, key, it->name);
		name_cache_add(&instance->names, code_function_key(&it->frame, it->thread),
			       it->function);
	}
}

static void give_names(struct runtime_instance *instance, struct code_trace *trace,
		       const struct map *results)
{
	vec_for_each(entry, &trace->entries) {
		if (entry->is_tried)
			continue;

		const struct naming *result = map_get(results, key_of(trace, entry));
		struct code_name *name = result->name;

		if (!name && (entry->frame.kind & CODE_HAS_FUNCTION))
			name = name_cache_find(&instance->names,
					       code_function_key(&entry->frame, trace->thread));
		entry->name = code_name_ref(name);
		entry->is_tried = true;
		entry->is_no_frame = result->verdict == JIT_NOT_A_FRAME;
	}
}

static void free_copy(struct code_copy *copy)
{
	if (copy)
		code_copy_fini(copy);
	free(copy);
}

static void finish_traces(struct runtime_instance *instance)
{
	AUTO(map) struct map results = {};

	keep_names(instance, &results);
	vec_for_each(it, &instance->served) {
		if (!*it)
			continue;
		if (!(*it)->wants_step)
			give_names(instance, *it, &results);
		(*it)->wants_step = false;
		(*it)->queue = NULL;
	}
	vec_for_each(it, &instance->namings) {
		code_name_unref(it->name);
		code_name_unref(it->function);
	}
	vec_for_each(copy, &instance->orphans)
		free_copy(*copy);
	assemblies_trim(&instance->assemblies);
	vec_fini(&instance->served);
	vec_fini(&instance->namings);
	vec_fini(&instance->copies);
	vec_fini(&instance->orphans);
}

static void start_jobs(struct instances *all);

static void finish_job(struct job *job)
{
	struct runtime_instance *instance = CONTAINER_OF(job, struct runtime_instance, job);
	struct instances *all = instance->all;
	AUTO(free) struct error *err = TAKE(instance->err);

	if (instance->attaches)
		instance_attached(instance, err);
	finish_traces(instance);
	if (!map_remove(&all->running, (uintptr_t)instance)) {
		all->nr_stuck--;
		workers_widen(all->workers, -1);
	}
	instance->is_due = false;
	if (instance->waiting.len)
		instance_schedule(instance);
	process_unref(instance->process);
	start_jobs(all);
}

static bool keeps_its_place(struct map_slot *slot, void *ctx)
{
	struct runtime_instance *instance = slot->ptr;
	struct instances *all = ctx;

	if (all->nr_stuck == MAX_STUCK || clock_mono_ns() < instance->started_ns + STUCK_NS)
		return true;
	log_warn(
		"the memory of process %d does not answer; its generated code has no names meanwhile",
		instance->process->pid);
	all->nr_stuck++;
	workers_widen(all->workers, 1);
	return false;
}

static void start_jobs(struct instances *all)
{
	if (all->queue.len && all->running.len == MAX_RUNNING)
		map_filter(&all->running, keeps_its_place, all);
	while (all->queue.len && all->running.len < MAX_RUNNING) {
		struct runtime_instance *instance = all->queue.items[0];

		memmove(all->queue.items, all->queue.items + 1, --all->queue.len * sizeof(void *));
		plan_job(instance);
		instance->job = (struct job){ run_job, finish_job };
		instance->started_ns = clock_mono_ns();
		map_put(&all->running, (uintptr_t)instance, instance);
		workers_submit(all->workers, &instance->job);
	}
}

void instance_schedule(struct runtime_instance *instance)
{
	if (!instance->is_due) {
		instance->is_due = true;
		process_ref(instance->process);
		vec_push(&instance->all->queue, instance);
	}
	start_jobs(instance->all);
}

static void enqueue(struct runtime_instance *instance, struct code_trace *trace)
{
	trace->queue = instance;
	vec_push(&instance->waiting, trace);
	instance_schedule(instance);
}

void instance_step(struct process *process, struct code_trace *trace)
{
	trace->wants_step = true;
	enqueue(process_attached(process, &instance_kind), trace);
}

/* False if some must wait for an index. */
static bool give_lines(struct runtime_instance *instance, struct code_trace *trace)
{
	vec_for_each(entry, &trace->entries) {
		if (!entry->name || !entry->name->source.file)
			continue;

		struct code_name *name = assemblies_resolve(entry->name);

		if (!name)
			return false;
		code_name_unref(entry->name);
		entry->name = name;
		name_cache_add(&instance->names, key_of(trace, entry), name);
	}
	return true;
}

bool instance_name(struct process *process, struct code_trace *trace)
{
	struct runtime_instance *instance = process_attached(process, &instance_kind);

	if (!trace->queue && instance && instance->state == INSTANCE_READY &&
	    recall_names(instance, trace))
		enqueue(instance, trace);
	return !trace->queue && give_lines(instance, trace);
}

static void leave_queue(struct code_trace *trace)
{
	struct runtime_instance *instance = trace->queue;
	size_t kept = 0;

	vec_for_each(it, &instance->waiting)
		if (*it != trace)
			instance->waiting.items[kept++] = *it;
	instance->waiting.len = kept;
	vec_for_each(it, &instance->served) {
		if (*it != trace)
			continue;
		*it = NULL;
		vec_push(&instance->orphans, TAKE(trace->copy));
	}
}

void code_trace_free(struct code_trace *trace)
{
	if (!trace)
		return;
	if (trace->queue)
		leave_queue(trace);
	vec_for_each(entry, &trace->entries)
		code_name_unref(entry->name);
	vec_fini(&trace->entries);
	free_copy(trace->copy);
	free(trace);
}
