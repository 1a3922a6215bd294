#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "runtimes/instance_private.h"

#define MAX_EXPLAINED 1024
#define MAX_TRIES 1000 /* to attach to a runtime that is starting */

struct instances *instances_new(struct processes *processes, struct objfiles *files,
				struct workers *workers)
{
	struct instances *instances = xcalloc(1, sizeof(*instances));

	instances->processes = processes;
	instances->files = files;
	instances->workers = workers;
	return instances;
}

void instances_free(struct instances *instances)
{
	if (!instances)
		return;
	map_fini(&instances->with_runtime);
	map_fini(&instances->explained);
	map_fini(&instances->running);
	vec_fini(&instances->queue);
	free(instances);
}

static void instance_free(void *attachment)
{
	struct runtime_instance *instance = attachment;

	if (instance->runtime)
		map_remove(&instance->all->with_runtime, (uintptr_t)instance);
	if (instance->runtime && instance->state == INSTANCE_READY)
		instance->runtime->jit->detach(instance->target.state);
	assemblies_fini(&instance->assemblies);
	name_cache_fini(&instance->names);
	mapping_unref(instance->mapping);
	vec_fini(&instance->waiting);
	free(instance->fault);
	free(instance);
}

const struct attachment_kind instance_kind = { instance_free };

static bool is_anonymous_code(const struct mapping *mapping)
{
	return mapping->may_be_generated && !mapping_index(mapping);
}

bool instance_may_own(const struct mapping *mapping)
{
	const struct runtime *runtime = runtime_of_jit_index(mapping_index(mapping));

	return runtime ? runtime->jit->has_code_in_file :
			 is_anonymous_code(mapping) || mapping_is_foreign_image(mapping);
}

bool instance_owns(const struct instance_view *view, const struct mapping *mapping, uint64_t addr)
{
	if (!view->target || is_anonymous_code(mapping))
		return view->target;
	if (mapping_is_foreign_image(mapping))
		return view->runtime->jit->has_code_in_images;

	struct index_code code = view->target->code_in_file;

	return mapping_index(mapping) && objfile_serial(mapping->file) == view->file &&
	       mapping_file_off(mapping, addr) - code.file_off < code.size;
}

struct instance_view instance_view_of(const struct process *process)
{
	const struct runtime_instance *instance = process_attached(process, &instance_kind);

	if (!instance || !instance->runtime)
		return (struct instance_view){ .is_settled = instance };

	struct index_code collector = instance->file.loop[0];

	return (struct instance_view){
		.runtime = instance->runtime,
		.is_settled = instance->state >= INSTANCE_READY,
		.target = instance->state == INSTANCE_READY ? &instance->target : NULL,
		.fault = instance->fault,
		.file = objfile_serial(instance->mapping->file),
		.collector = instance->code_addr - instance->file.code_off + collector.file_off,
		.collector_size = instance->runtime->jit->collector ? collector.size : 0,
	};
}

static void start_attaching(struct runtime_instance *instance)
{
	instance->state = INSTANCE_ATTACHING;
	instance->tried_ns = clock_mono_ns();
	instance->nr_tries++;
	instance_schedule(instance);
}

void instance_attached(struct runtime_instance *instance, const struct error *err)
{
	struct instances *all = instance->all;
	uint32_t serial = objfile_serial(instance->mapping->file);

	instance->state = !err							 ? INSTANCE_READY :
			  err->code == -EAGAIN && instance->nr_tries < MAX_TRIES ? INSTANCE_EARLY :
										   INSTANCE_REFUSED;
	if (instance->state != INSTANCE_REFUSED || !process_is_running(instance->process) ||
	    err->code == -ESRCH)
		return;
	instance->fault = xstrdup(err->text);
	if (map_get_num(&all->explained, serial) || all->explained.len >= MAX_EXPLAINED)
		return;
	map_put_num(&all->explained, serial, 1);
	log_warn("stacks in %s have native frames alone: %s", instance->mapping->path, err->text);
}

/* A file can be mapped in parts, and more than once. */
static bool holds_runtime(const struct mapping *mapping)
{
	const struct index *index = mapping_index(mapping);

	return runtime_of_jit_index(index) &&
	       mapping_contains(mapping, mapping_address(mapping, index_runtime(index)->code_off));
}

static struct runtime_instance *instance_of(struct instances *instances, struct process *process)
{
	struct runtime_instance *instance = process_attached(process, &instance_kind);

	if (instance)
		return instance;
	instance = process_attach(process, &instance_kind, xcalloc(1, sizeof(*instance)));
	instance->all = instances;
	instance->process = process;
	instance->pid = process->pid;
	return instance;
}

static void adopt(struct runtime_instance *instance, const struct mapping *mapping)
{
	const struct index *index = mapping_index(mapping);

	instance->runtime = runtime_of_jit_index(index);
	instance->mapping = mapping_ref((struct mapping *)mapping);
	instance->file = *index_runtime(index);
	instance->code_addr = mapping_address(mapping, instance->file.code_off);
	map_put(&instance->all->with_runtime, (uintptr_t)instance, instance);
	start_attaching(instance);
}

void instances_notice(struct instances *instances, struct process *process,
		      const struct mapping *mapping)
{
	if (holds_runtime(mapping) && !instance_of(instances, process)->runtime)
		adopt(instance_of(instances, process), mapping);
}

static bool is_likely_runtime(const struct process *process, const struct mapping *mapping)
{
	const struct runtime *runtime = runtime_of_path(mapping->path);
	const char *exe_path = process->space->exe_path;

	return (runtime && runtime->jit) || (exe_path && strcmp(mapping->path, exe_path) == 0);
}

/* Gives the process an instance, unless it returns a mapping whose index must come first. */
static struct mapping *search_files(struct instances *instances, struct process *process)
{
	struct mapping *awaited = NULL;

	space_for_each(span, process->space)
	{
		struct mapping *mapping = span->mapping;

		if (mapping->kind == MAPPING_FILE && is_likely_runtime(process, mapping)) {
			processes_bind(instances->processes, process, mapping);
			awaited = mapping_is_pending(mapping) ? mapping : awaited;
		}
		if (holds_runtime(mapping)) {
			instances_notice(instances, process, mapping);
			return NULL;
		}
	}
	if (!awaited)
		instance_of(instances, process);
	return awaited;
}

enum code_owner instances_find_owner(struct instances *instances, struct process *process,
				     const struct mapping *mapping, uint64_t addr, uint64_t time_ns,
				     struct mapping **awaited)
{
	if (!instance_may_own(mapping))
		return CODE_IS_NATIVE;
	if (!process_attached(process, &instance_kind) &&
	    (*awaited = search_files(instances, process)))
		return CODE_AWAITS_INDEX;
	instances_notice(instances, process, mapping);

	struct runtime_instance *instance = instance_of(instances, process);

	if (instance->state == INSTANCE_EARLY && instance->tried_ns < time_ns)
		start_attaching(instance);
	if (instance->state == INSTANCE_ATTACHING)
		return CODE_AWAITS_ATTACH;

	struct instance_view view = instance_view_of(process);

	return instance_owns(&view, mapping, addr) ? CODE_IS_GENERATED : CODE_IS_NATIVE;
}
