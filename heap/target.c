#include "heap/target.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "heap/library.h"

/* Most children run exec within this time, and need nothing done. */
#define SCRUB_DELAY_NS (2 * NS_PER_MS)
/* From its fork until it is freed, a child may do nothing but trap. */
#define UNSEEN_CHILD_NS (4 * NS_PER_MS)
#define INJECTION_POLL_NS (5 * NS_PER_MS)
#define MAX_CHILDREN 64
#define MAX_EXPLAINED 4096

struct target *target_new(struct target_context *context, struct process *process)
{
	struct target *target = xcalloc(1, sizeof(*target));

	target->context = context;
	target->process = process_ref(process);
	target->dirty = true;
	target->scrub_due_ns = UINT64_MAX;
	return target;
}

static void retire_probing(struct target *target)
{
	if (!target->probing)
		return;
	probing_stop(target->probing);
	vec_push(&target->context->retired, TAKE(target->probing));
}

static void drop_library(struct target *target)
{
	struct shared_library *shared = TAKE(target->shared_library);

	/* A probe holds its file, which would keep a volume from being unmounted. */
	if (shared && !--shared->users) {
		attachment_free(shared->attachment);
		free(map_remove(&target->context->libraries, shared->key));
	}
	attachment_free(TAKE(target->own_library));
	target->library_key = 0;
}

static void forget_children(struct target *target)
{
	vec_for_each(child, &target->children)
		process_unref(*child);
	vec_fini(&target->children);
	target->scrub_due_ns = UINT64_MAX;
}

void target_free(struct target *target)
{
	if (!target)
		return;
	if (target->injection) {
		injection_leave(target->injection, target->process);
		vec_push(&target->context->leaving, target->injection);
	}
	target_explain_unseen(target);
	retire_probing(target);
	drop_library(target);
	forget_children(target);
	process_unref(target->process);
	free(target);
}

void target_set_process(struct target *target, struct process *process)
{
	if (target->injection && target->has_source && target->process->gone)
		log_warn("pid %d has started another program, which we have not injected",
			 process->pid);
	target->has_source = target->awaits_library = target->examined = false;
	if (target->probing)
		probing_set_process(target->probing, process);
	process_unref(target->process);
	target->process = process_ref(process);
	target->dirty = true;
}

void target_forked(struct target *target, struct process *child)
{
	if (!target->probing && !target->own_library)
		return;
	if (target->children.len < MAX_CHILDREN)
		vec_push(&target->children, process_ref(child));
	target->scrub_due_ns = MIN(target->scrub_due_ns, clock_mono_ns() + SCRUB_DELAY_NS);
}

static void scrub_children(struct target *target, uint64_t now_ns)
{
	/* A child that is a target itself has a budget of its own. */
	uint64_t each_ns = target->reasons & (HEAP_IN_TREE | HEAP_IN_CGROUP | HEAP_OFFERED) ?
				   0 :
				   UNSEEN_CHILD_NS;
	size_t count = target->children.len == MAX_CHILDREN;

	/* One that has exited may have forked again first. */
	vec_for_each(child, &target->children)
		count += (*child)->ended_ns == PROCESS_CURRENT;
	forget_children(target);
	if (count && target->probing)
		probing_scrub_children(target->probing, count * each_ns, now_ns);
	if (count && target->own_library)
		attachment_scrub(target->own_library);
}

/* Whether the user wants its heap even if that takes uprobes. */
static bool is_chosen(const struct target *target)
{
	return target->process->admission == ADMISSION_WITH_HEAP ||
	       (target->process->admission == ADMISSION_GRANTED && target->context->options.asked &&
		(target->reasons & ~(HEAP_HAS_LIBRARY | HEAP_OFFERED)));
}

void target_explain_unseen(struct target *target)
{
	struct target_context *context = target->context;
	const char *path = target->process->space->exe_path;

	if (!is_chosen(target) || !target->examined || target->has_source || target->runs_go ||
	    target->injection || !path)
		return;

	uint64_t key = hash_bytes(path, strlen(path), 0);

	if (map_get_num(&context->explained, key) || context->explained.len >= MAX_EXPLAINED)
		return;
	map_put_num(&context->explained, key, true);
	context->stats.unprobed++;
	if (!capture_probes(context->options.capture))
		return; /* the user has been told once for all */
	if (context->options.use_uprobes && !target->awaits_library)
		log_warn(
			"%s (pid %d) has no malloc that we can see, so its heap is not profiled; a static "
			"program needs its symbol table, and --profile faults works with any allocator",
			path, target->process->pid);
	else
		log_warn("%s (pid %d) does not allocate through " LIBRARY_FILE
			 ", so its heap is not "
			 "profiled; start it with LD_PRELOAD, or use --heap-mode uprobe",
			 path, target->process->pid);
}

void target_leader_left(struct target *target)
{
	if (!target->probing && !target->own_library)
		return;
	target->process->in_use_since_ns = IN_USE_UNKNOWN;
	target->context->stats.unprobed++;
	log_warn(
		"the main thread of pid %d has exited, and uprobes cannot be relied on without it: "
		"its in-use figures are left out, and its allocations may be undercounted",
		target->process->pid);
}

void target_stop_probing(struct target *target)
{
	if (target->probing)
		target->process->in_use_since_ns = IN_USE_UNKNOWN;
	retire_probing(target);
}

static bool is_unmapped(const struct process *process, const struct mapping *mapping)
{
	const struct span *span = space_find(process->space, mapping->info.start, clock_mono_ns());

	return !span || span->mapping != mapping;
}

void target_tidy(struct target *target)
{
	if (target->dirty || !target->process->space->complete)
		return;
	if (!target->process->space->has_heap_library)
		drop_library(target);
	if (target->probing)
		probing_drop_files(target->probing, is_unmapped);
}

static void use_library(struct target *target, const struct mapping *mapping)
{
	struct target_context *context = target->context;
	unsigned int rate_switch = library_switch_for(context->options.mean_bytes);
	struct attachment_options options = { .ref = process_file_ref(target->process, mapping),
					      .planner = library_plan,
					      .input = &rate_switch,
					      .input_size = sizeof(rate_switch) };
	uint64_t key = mapping_file_key(mapping);

	target->has_source = true;
	if (target->library_key == key)
		return;
	drop_library(target);
	target->library_key = key;
	if (target->process->in_use_since_ns == IN_USE_UNKNOWN)
		target->process->in_use_since_ns = clock_mono_ns();
	if ((target->reasons & HEAP_IN_TREE) && mapping->info.ino == context->command_library_ino)
		return;
	/* Probes for all of a file's users cover each child from its birth, at no cost for each. */
	if (!context->options.whole_host) {
		options.pid = target->process->pid;
		target->own_library = attachment_new(&context->attacher, &options);
		attachment_set(target->own_library, ATTACH_FULL);
		return;
	}
	target->shared_library = map_get(&context->libraries, key);
	if (!target->shared_library) {
		struct shared_library fresh = { attachment_new(&context->attacher, &options), key };

		target->shared_library = xmemdup(&fresh, sizeof(fresh));
		map_put(&context->libraries, key, target->shared_library);
		attachment_set(fresh.attachment, ATTACH_FULL);
	}
	target->shared_library->users++;
}

/* False if it has to wait. */
static bool use_uprobes(struct target *target, struct mapping *mapping, uint64_t now_ns)
{
	struct target_context *context = target->context;
	struct allocator allocator;

	if (!allocator_find(mapping_index(mapping), &allocator))
		return true;
	context->costs_wanted = !context->costs_known;
	if (context->costs_wanted)
		return false;
	if (!target->probing) {
		target->probing = probing_new(&context->probing, target->process,
					      target->ran_unwatched, now_ns);
		context->stats.unprobed += !target->probing;
		context->stats.probed_late += target->probing && target->ran_unwatched;
	}
	if (target->probing)
		probing_add_file(target->probing, mapping, &allocator);
	target->has_source |= target->probing != NULL;
	return true;
}

static bool is_program(const struct process *process, const struct mapping *mapping)
{
	return process->space->exe_path && strcmp(process->space->exe_path, mapping->path) == 0;
}

/* The library stands in front of every other library, but not of the program itself. */
static bool is_behind_library(const struct process *process, const struct mapping *mapping)
{
	return !is_program(process, mapping);
}

/* False if it has to wait. */
static bool look_for_go(struct target *target, struct mapping *mapping)
{
	struct target_context *context = target->context;

	processes_bind(capture_processes(context->options.capture), target->process, mapping);
	target->runs_go |= go_heaps_add(context->go, target->process, mapping);
	return !mapping_is_pending(mapping);
}

static bool is_injected(const struct target *target)
{
	return target->injection && injection_is_over(target->injection) &&
	       !injection_failed(target->injection);
}

/* True while it is under way. */
static bool inject(struct target *target)
{
	struct target_context *context = target->context;

	if (!context->options.inject || !(target->reasons & HEAP_NAMED))
		return false;
	if (!target->injection && target->process->admission == ADMISSION_REFUSED) {
		if (!target->warned)
			log_error(
				"cannot inject into pid %d: the rules leave it out; see --exclude",
				target->process->pid);
		target->warned = context->injection_failed = true;
		return false;
	}
	if (!target->injection && !target->dirty)
		target->injection = injection_new(target->process->pid);
	if (!target->injection || injection_is_over(target->injection))
		return false;
	if (injection_run(target->injection, target->process))
		return true;
	context->injection_failed |= injection_failed(target->injection);
	context->stats.unprobed += injection_failed(target->injection);
	target->dirty = true;
	return true;
}

/* False if there is more to see later. */
static bool examine(struct target *target, uint64_t now_ns)
{
	const struct heap_options *options = &target->context->options;
	struct processes *processes = capture_processes(options->capture);
	struct process *process = target->process;

	if (process->ended_ns != PROCESS_CURRENT)
		return true;

	enum admission admission = processes_admit(processes, process, NULL);
	bool asked = options->asked || admission == ADMISSION_WITH_HEAP;

	if (admission == ADMISSION_PENDING)
		return false;
	if (!is_chosen(target))
		target_stop_probing(target);
	if (admission == ADMISSION_REFUSED ||
	    (target->reasons == HEAP_OFFERED && !is_chosen(target))) {
		drop_library(target);
		return true;
	}
	if (!processes_load(processes, process))
		return false;

	bool has_library =
		options->use_library && process->space->has_heap_library &&
		(options->inject ? is_injected(target) : process->space->preloads_heap_library);
	bool may_probe = options->use_uprobes && is_chosen(target);
	bool done = true, bypasses_library = false;
	uint64_t own_malloc;

	if (has_library && target->probing)
		probing_drop_files(target->probing, is_behind_library);
	space_for_each(span, process->space)
	{
		struct mapping *mapping = span->mapping;

		if (has_library && mapping->is_heap_library)
			use_library(target, mapping);
		if (mapping->kind != MAPPING_FILE)
			continue;
		if (asked || (!options->whole_host && is_program(process, mapping)))
			done &= look_for_go(target, mapping);
		if (!asked)
			continue;
		/* Allocations come far faster than clock ticks, and each miss costs a copy. */
		processes_bind(processes, process, mapping);
		capture_prefetch(options->capture, mapping);
		done &= !mapping_is_pending(mapping);
		bypasses_library |=
			!may_probe && is_program(process, mapping) && mapping_index(mapping) &&
			index_find_function(mapping_index(mapping), "malloc", &own_malloc);
		if (!may_probe || !mapping_index(mapping) || mapping->is_heap_library ||
		    (has_library && is_behind_library(process, mapping)))
			continue;
		/* musl's allocator is in its loader, and so is there before the library that we
		 * preload. */
		if (options->command_library && (target->reasons & HEAP_IN_TREE) &&
		    allocator_is_musl_loader(mapping_index(mapping)))
			target->awaits_library = true;
		else
			done &= use_uprobes(target, mapping, now_ns);
	}
	target->has_source &= !bypasses_library;
	target->examined = done;
	return done;
}

static const struct error *failure_of(const struct target *target)
{
	const struct attachment *library =
		target->shared_library ? target->shared_library->attachment : target->own_library;

	if (library && attachment_failure(library))
		return attachment_failure(library);
	return target->probing ? probing_failure(target->probing) : NULL;
}

static void report_failure(struct target *target)
{
	const struct error *err = failure_of(target);
	pid_t pid = target->process->pid;

	/* The file was opened through its first user, who may have been too quick for us. */
	if (err && target->shared_library && !target->offered_file) {
		target->offered_file = true;
		space_for_each(span, target->process->space)
		{
			struct file_ref ref = process_file_ref(target->process, span->mapping);

			if (span->mapping->is_heap_library)
				attachment_move(target->shared_library->attachment, &ref);
		}
		return;
	}
	if (!err || target->warned)
		return;
	target->warned = true;
	if (err->code == -ESRCH || err->code == -ENOENT || kill(pid, 0) < 0)
		return;
	target->context->stats.unprobed++;
	log_warn("cannot probe the heap of pid %d: %s", pid, err->text);
}

uint64_t target_run(struct target *target, uint64_t now_ns)
{
	if (target->dirty)
		target->dirty = !examine(target, now_ns);
	if (now_ns >= target->scrub_due_ns)
		scrub_children(target, now_ns);
	report_failure(target);

	uint64_t due_ns = target->probing ? probing_run(target->probing, now_ns) : UINT64_MAX;

	if (inject(target))
		due_ns = MIN(due_ns, now_ns + INJECTION_POLL_NS);
	return MIN(due_ns, target->scrub_due_ns);
}

bool target_settled(const struct target *target)
{
	if (target->injection && !injection_is_over(target->injection))
		return false;
	/* The news of the library's mapping can come after that of the injection. */
	if (is_injected(target) && !target->has_source)
		return false;
	return !target->dirty && (!target->probing || probing_has_begun(target->probing));
}
