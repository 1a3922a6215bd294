#include "heap/heap.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "capture/host.h"
#include "heap/allocator.h"
#include "process/procfs.h"

#define MAX_CLOSERS 32

/* A pid: probes stay through an exec, and work again if the new program maps the same file. */
struct target {
	pid_t pid;
	uint64_t serial;
	unsigned int reasons;
	bool seen_in_cgroup;
	struct process *process;
	bool dirty;	  /* it may map an allocator that we have not seen */
	struct map files; /* the allocators that are probed, by device and inode */
	struct uprobe_links links;
};

struct heap {
	struct capture *capture;
	struct workers *workers, *closers;
	bool stopped;
	struct heap_stats stats;
	struct map targets; /* by pid */
	size_t nr_dirty, nr_attaching;
	uint64_t last_serial;
};

struct close_job {
	struct job job;
	int link;
};

struct attach_job {
	struct job job;
	struct heap *heap;
	uint64_t target_serial;
	struct mapping *mapping; /* keeps ref.path alive */
	struct file_ref ref;
	struct allocator allocator;
	struct uprobe_request call_request, return_request;
	struct uprobe_links links;
	int code;
	struct error err;
};

int heap_new(struct capture *capture, struct workers *workers, struct heap **out, struct error *err)
{
	struct workers *closers;

	if (workers_new(MAX_CLOSERS, &closers, err) < 0)
		return error_code(err);
	*out = xmalloc(sizeof(**out));
	**out = (struct heap){ .capture = capture, .workers = workers, .closers = closers };
	return 0;
}

static void close_run(struct job *job)
{
	close(((struct close_job *)job)->link);
}

static void close_done(struct job *job)
{
	free(job);
}

static void close_links(struct heap *heap, struct uprobe_links *links)
{
	vec_for_each(link, links) {
		struct close_job job = { { .run = close_run, .done = close_done }, *link };

		workers_submit(heap->closers, xmemdup(&job, sizeof(job)));
	}
	vec_fini(links);
}

static void set_dirty(struct heap *heap, struct target *target, bool dirty)
{
	heap->nr_dirty += (size_t)dirty - target->dirty;
	target->dirty = dirty;
}

static void target_free(struct heap *heap, struct target *target)
{
	if (!target)
		return;
	set_dirty(heap, target, false);
	close_links(heap, &target->links);
	map_fini(&target->files);
	process_unref(target->process);
	free(target);
}

void heap_stop(struct heap *heap)
{
	heap->stopped = true;
	map_for_each(slot, &heap->targets)
		target_free(heap, slot->ptr);
	map_fini(&heap->targets);
}

void heap_free(struct heap *heap)
{
	if (!heap)
		return;
	heap_stop(heap);
	workers_collect(heap->closers);
	workers_free(heap->closers);
	free(heap);
}

static void add_target(struct heap *heap, struct process *process, unsigned int reasons)
{
	struct target *target = map_get(&heap->targets, process->pid);

	if (heap->stopped)
		return;
	if (!target) {
		target = xcalloc(1, sizeof(*target));
		target->pid = process->pid;
		target->serial = ++heap->last_serial;
		target->process = process_ref(process);
		set_dirty(heap, target, true);
		map_put(&heap->targets, process->pid, target);
	}
	target->reasons |= reasons;
	target->seen_in_cgroup |= reasons & HEAP_IN_CGROUP;
}

void heap_add_target(struct heap *heap, pid_t pid, enum heap_reason reason)
{
	if (pid != getpid())
		add_target(heap,
			   processes_at(capture_processes(heap->capture), pid, clock_mono_ns()),
			   reason);
}

void heap_notice(struct heap *heap, const struct notice_record *notice)
{
	struct target *target = map_get(&heap->targets, notice->pid);

	if (!target)
		return;
	target->process->frees_missed = true;
	heap->stats.unprobed++;
	log_warn(
		"the main thread of pid %d has exited, and uprobes cannot be relied on without it: "
		"its in-use figures are left out, and its allocations may be undercounted",
		target->pid);
}

void heap_process_changed(struct heap *heap, struct process *process, enum process_change change)
{
	if (change == PROCESS_FORKED) {
		const struct target *parent = map_get(&heap->targets, process->ancestors[0]);

		target_free(heap, map_remove(&heap->targets, process->pid));
		if (parent && (parent->reasons & ~HEAP_NAMED)) {
			add_target(heap, process, parent->reasons & ~HEAP_NAMED);
			heap->stats.probed_late++;
		}
		return;
	}

	struct target *target = map_get(&heap->targets, process->pid);

	if (!target || change == PROCESS_ENDED)
		return;
	if (change == PROCESS_STARTED) {
		process_unref(target->process);
		target->process = process_ref(process);
	}
	set_dirty(heap, target, true);
}

/*
 * From 6.11 a return probe makes a system call in the target, which its seccomp filter may answer
 * with death. "seccomp: passthrough uretprobe systemcall without filtering" ended that.
 */
static bool return_probes_can_kill(void)
{
	unsigned int version = host_version();

	return (version >= HOST_VERSION(6, 11, 0) && version < HOST_VERSION(6, 12, 14)) ||
	       (version >= HOST_VERSION(6, 13, 0) && version < HOST_VERSION(6, 13, 3));
}

static int attach(struct attach_job *job)
{
	/* A program can install its filter at any moment, so none is safe. */
	if (return_probes_can_kill())
		return error_msg(
			&job->err, -EPERM,
			"on this kernel a return probe can kill it; use Linux 6.12.14, 6.13.3 or later");
	/* Only a thread that has memory shows this line. */
	if (procfs_status_field(job->ref.pid, "VmSize") < 0)
		return error_msg(&job->err,
				 procfs_status_field(job->ref.pid, "Threads") > 1 ? -EINVAL :
										    -ESRCH,
				 "its main thread has exited, and uprobes need it");

	AUTO(fd) int fd = file_ref_open(&job->ref, &job->err);

	if (fd < 0)
		return fd;
	job->call_request.file_fd = job->return_request.file_fd = fd;
	/* Returns first: a call that was seen to begin must be seen to end. */
	if (uprobe_attach(&job->return_request, &job->links, &job->err) < 0)
		return error_code(&job->err);
	return uprobe_attach(&job->call_request, &job->links, &job->err);
}

static void attach_run(struct job *job)
{
	((struct attach_job *)job)->code = attach((struct attach_job *)job);
}

static void attach_done(struct job *done)
{
	struct attach_job *job = (struct attach_job *)done;
	struct heap *heap = job->heap;
	struct target *target = map_get(&heap->targets, job->ref.pid);

	if (job->code == 0 && target && target->serial == job->target_serial) {
		vec_append(&target->links, job->links.items, job->links.len);
		job->links.len = 0;
	} else if (job->code < 0 && job->code != -ESRCH && kill(job->ref.pid, 0) == 0) {
		heap->stats.unprobed++;
		log_warn("pid %d gets no heap profile from %s: %s", job->ref.pid, job->ref.path,
			 job->err.text);
	}
	close_links(heap, &job->links);
	heap->nr_attaching--;
	mapping_unref(job->mapping);
	free(job);
}

static void probe_mapping(struct heap *heap, struct target *target, struct mapping *mapping)
{
	const struct mapping_info *info = &mapping->info;
	uint64_t key = hash_combine((uint64_t)info->dev_major << 32 | info->dev_minor, info->ino);
	const struct probes *probes = capture_probes(heap->capture);
	struct allocator allocator;

	if (map_get_num(&target->files, key) || !allocator_find(mapping_index(mapping), &allocator))
		return;
	map_put_num(&target->files, key, true);

	struct attach_job *job = xmalloc(sizeof(*job));

	*job = (struct attach_job){
		.job = { .run = attach_run, .done = attach_done },
		.heap = heap,
		.target_serial = target->serial,
		.mapping = mapping_ref(mapping),
		.ref = process_file_ref(target->process, mapping),
		.allocator = allocator,
		.call_request = { .program = probes->heap_call_program,
				  .multi_link = probes->multi_links,
				  .pid = target->pid,
				  .sites = &job->allocator.calls },
	};
	job->return_request = job->call_request;
	job->return_request.program = probes->heap_return_program;
	job->return_request.on_return = true;
	job->return_request.sites = &job->allocator.returns;
	heap->nr_attaching++;
	workers_submit(heap->workers, &job->job);
}

/* False if there is more to see later. */
static bool examine(struct heap *heap, struct target *target)
{
	struct processes *processes = capture_processes(heap->capture);
	struct process *process = target->process;
	bool done = true;

	if (process->ended_ns != PROCESS_CURRENT)
		return true;
	if (!processes_load(processes, process))
		return false;
	space_for_each(span, process->space)
	{
		if (span->mapping->kind != MAPPING_FILE)
			continue;
		processes_bind(processes, process, span->mapping);
		done &= !mapping_is_pending(span->mapping);
		if (!mapping_index(span->mapping))
			continue;
		/* Allocations come far faster than clock ticks, and each miss costs a copy. */
		capture_prefetch(heap->capture, span->mapping);
		probe_mapping(heap, target, span->mapping);
	}
	return done;
}

void heap_run(struct heap *heap)
{
	if (!heap->nr_dirty)
		return;
	map_for_each(slot, &heap->targets) {
		struct target *target = slot->ptr;

		if (target->dirty)
			set_dirty(heap, target, !examine(heap, target));
	}
}

static bool keep_if_alive(struct map_slot *slot, void *heap)
{
	struct target *target = slot->ptr;

	if (!target->seen_in_cgroup)
		target->reasons &= ~HEAP_IN_CGROUP;
	target->seen_in_cgroup = false;
	if (target->reasons && (kill(target->pid, 0) == 0 || errno != ESRCH))
		return true;
	target->process->frees_missed |= !target->reasons && kill(target->pid, 0) == 0;
	target_free(heap, target);
	return false;
}

void heap_sweep(struct heap *heap)
{
	map_filter(&heap->targets, keep_if_alive, heap);
	workers_collect(heap->closers);
}

bool heap_settled(const struct heap *heap)
{
	return !heap->nr_dirty && !heap->nr_attaching;
}

bool heap_is_probed(const struct heap *heap, pid_t pid)
{
	const struct target *target = map_get(&heap->targets, pid);

	return target && target->files.len;
}

struct heap_stats heap_get_stats(const struct heap *heap)
{
	return heap->stats;
}
