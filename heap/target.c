#include "heap/target.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "capture/in_use.h"
#include "heap/advice.h"
#include "heap/coverage.h"
#include "heap/library/library.h"
#include "runtimes/runtime.h"

/* Most children run exec within this time, and need nothing done. */
#define SCRUB_DELAY_NS (2 * NS_PER_MS)
/* From its fork until it is freed, a child may do nothing but trap. */
#define UNSEEN_CHILD_NS (4 * NS_PER_MS)
#define INJECTION_POLL_NS (5 * NS_PER_MS)
#define MAX_CHILDREN 64
#define RETRY_NS (60 * NS_PER_SEC)

struct target *target_new(struct target_context *context, struct process *process)
{
	struct target *target = xcalloc(1, sizeof(*target));

	target->context = context;
	target->process = process_ref(process);
	target->dirty = true;
	target->scrub_due_ns = UINT64_MAX;
	return target;
}

static void end_probing(struct target *target, bool keep_samples)
{
	if (target->probing)
		probing_end(TAKE(target->probing), keep_samples);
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

static bool is_unknown(const struct target_program *program)
{
	return !program->examined && !program->has_source && !program->runs_go &&
	       !program->throttled_ns;
}

/* A child can come and go before its turn to be probed, and so can the program that it starts. */
static bool was_missed(const struct target *target)
{
	const struct heap_options *options = &target->context->options;

	return options->asked && options->use_uprobes && target->ran_unwatched &&
	       !target->process->space->preloads_heap_library &&
	       target->process->admission != ADMISSION_REFUSED &&
	       (target->was_followed ? is_unknown(&target->program) :
				       target->probing || !target->program.examined);
}

void target_free(struct target *target)
{
	if (!target)
		return;
	if (target->injection) {
		injection_leave(target->injection, target->process);
		vec_push(&target->context->leaving, target->injection);
	}
	target->context->stats.unprobed += was_missed(target);
	target_explain_unseen(target);
	books_close(target->context->books, target->process, false);
	end_probing(target, true);
	drop_library(target);
	forget_children(target);
	process_unref(target->process);
	free(target);
}

void target_set_process(struct target *target, struct process *process)
{
	if (target->injection && target->program.has_source && target->process->gone)
		log_warn("pid %d has started another program, which we have not injected",
			 process->pid);
	books_close(target->context->books, target->process, false);
	target->program = (struct target_program){};
	if (target->probing)
		in_use_set_since(process, in_use_since_ns(target->process));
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
	const struct target_program *program = &target->program;

	if (is_chosen(target) && program->examined && !program->has_source && !program->runs_go &&
	    !target->injection)
		target->context->stats.unprobed += advice_on_unseen(target);
}

void target_leader_left(struct target *target)
{
	if (!target->probing && !target->own_library)
		return;
	in_use_set_since(target->process, IN_USE_UNKNOWN);
	target->context->stats.unprobed++;
	log_warn(
		"the main thread of pid %d has exited, and uprobes cannot be relied on without it: "
		"its in-use figures are left out, and its allocations may be undercounted",
		target->process->pid);
}

void target_stop_probing(struct target *target)
{
	/* Beside the library's blocks, the probes' own cannot be marked as unknown. */
	if (target->probing && !target->program.has_library)
		in_use_set_since(target->process, IN_USE_UNKNOWN);
	if (!target->program.has_library) {
		books_close(target->context->books, target->process, false);
		target->program.has_account = false;
	}
	end_probing(target, !target->program.has_library);
}

/* Opens its account once its sources are in place, and keeps that told of what it lacks. */
static void update_books(struct target *target)
{
	struct target_program *program = &target->program;
	const struct heap_options *options = &target->context->options;
	struct books *books = target->context->books;
	bool from_birth = options->asked && !options->whole_host && !options->inject &&
			  target->process->space->saw_exec;

	if (program->runs_go) { /* whose collector keeps as much again, or more */
		books_close(books, target->process, true);
		return;
	}
	if (!(is_chosen(target) || program->has_library) ||
	    target->process->ended_ns != PROCESS_CURRENT)
		return;
	if (!program->has_account && (from_birth || target_settled(target))) {
		program->has_account = true;
		books_open(books, target->process, from_birth);
	}

	AUTO(free) char *remedy = program->has_account ? advice_for_growth(target) : NULL;

	books_note(books, target->process, remedy,
		   program->throttled_ns || (program->examined && !program->has_source));
}

static void give_up_probing(struct target *target, uint64_t now_ns)
{
	bool was_spent = probing_is_spent(target->probing);

	target->program.throttled_ns = now_ns;
	target->was_followed = true;
	target->context->stats.throttled++;
	end_probing(target, false);
	if (was_spent)
		advice_on_throttling(target);
	update_books(target);
}

void target_lose_probes(struct target *target)
{
	if (target->probing)
		give_up_probing(target, clock_mono_ns());
}

void target_retry(struct target *target, uint64_t now_ns)
{
	if (!target->program.throttled_ns || now_ns < target->program.throttled_ns + RETRY_NS)
		return;
	target->program.throttled_ns = 0;
	target->dirty = true;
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
		probing_drop_files(target->probing, target->process, is_unmapped);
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

	target->program.has_source = target->program.has_library = true;
	if (target->library_key == key)
		return;
	drop_library(target);
	target->library_key = key;
	if (in_use_since_ns(target->process) == IN_USE_UNKNOWN)
		in_use_set_since(target->process, clock_mono_ns());
	if ((target->reasons & HEAP_IN_TREE) && mapping->info.ino == context->command_library_ino)
		return;
	/* Probes for all of a file's users cover each child from its birth, at no cost for each. */
	if (!context->options.whole_host) {
		options.pid = target->process->pid;
		target->own_library = attachment_new(&context->attacher, &options);
		attachment_start(target->own_library);
		return;
	}
	target->shared_library = map_get(&context->libraries, key);
	if (!target->shared_library) {
		struct shared_library fresh = { attachment_new(&context->attacher, &options), key };

		target->shared_library = xmemdup(&fresh, sizeof(fresh));
		map_put(&context->libraries, key, target->shared_library);
		attachment_start(fresh.attachment);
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
	target->program.has_own_allocator |= coverage_is_program(target->process, mapping);
	if (target->program.throttled_ns)
		return true;
	context->costs_wanted = !context->costs_known;
	if (context->costs_wanted)
		return false;
	if (!target->probing) {
		target->probing = probing_new(&context->probing, target->process->pid,
					      target->ran_unwatched, now_ns);
		context->stats.unprobed += !target->probing;
		if (target->probing && in_use_since_ns(target->process) == IN_USE_UNKNOWN)
			in_use_set_since(target->process, now_ns);
	}
	if (target->probing)
		probing_add_file(target->probing, target->process, mapping, &allocator);
	target->is_late |= context->settled_ns && mapping->info.mapped_ns > context->settled_ns;
	target->program.has_source |= target->probing != NULL;
	return true;
}

/* False if it has to wait. */
static bool look_for_go(struct target *target, struct mapping *mapping)
{
	struct target_context *context = target->context;

	processes_bind(capture_processes(context->options.capture), target->process, mapping);
	target->program.runs_go |= go_heaps_add(context->go, target->process, mapping);
	return !mapping_is_pending(mapping);
}

static bool is_injected(const struct target *target)
{
	return target->injection && injection_is_over(target->injection) &&
	       !injection_failed(target->injection);
}

/* Those that come later inherit the redirection, or else are some other program. */
static bool wants_injection(const struct target *target)
{
	return target->context->options.inject &&
	       ((target->reasons & HEAP_NAMED) ||
		((target->reasons & HEAP_IN_TREE) && !target->ran_unwatched &&
		 target->process->admission != ADMISSION_REFUSED));
}

void target_inherit(struct target *target, const struct target *parent)
{
	target->ran_unwatched = true;
	if (is_injected(parent))
		target->injection = injection_inherit(target->process->pid);
}

/* True while it is under way. */
static bool inject(struct target *target)
{
	struct target_context *context = target->context;

	if (!target->injection && !wants_injection(target))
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
	context->injection_failed |=
		injection_failed(target->injection) && (target->reasons & HEAP_NAMED);
	context->stats.unprobed += injection_failed(target->injection);
	target->dirty = true;
	return true;
}

static void note_traits(struct target_program *program, const struct index *index)
{
	const struct runtime *runtime = runtime_of_index(index);

	program->uses_musl |= allocator_is_musl_loader(index);
	program->runs_python |= runtime && runtime->module->walker == WALKER_PYTHON;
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
	bool may_probe = (options->use_uprobes || (options->inject && has_library)) &&
			 is_chosen(target) && !target->context->cannot_probe;
	bool done = true, bypasses_library = false;

	if (has_library && target->probing &&
	    !probing_drop_files(target->probing, process, coverage_by_library))
		end_probing(target, false);
	space_for_each(span, process->space)
	{
		struct mapping *mapping = span->mapping;

		if (has_library && mapping->is_heap_library)
			use_library(target, mapping);
		if (mapping->kind != MAPPING_FILE)
			continue;
		if (asked || (!options->whole_host && coverage_is_program(process, mapping)))
			done &= look_for_go(target, mapping);
		if (!asked)
			continue;
		/* Allocations come far faster than clock ticks, and each miss costs a copy. */
		processes_bind(processes, process, mapping);
		capture_prefetch(options->capture, mapping);
		done &= !mapping_is_pending(mapping);
		if (!mapping_index(mapping) || mapping->is_heap_library)
			continue;
		note_traits(&target->program, mapping_index(mapping));
		bypasses_library |= !may_probe && coverage_is_program(process, mapping) &&
				    allocator_has_malloc(mapping_index(mapping));
		if (!may_probe || (has_library && coverage_by_library(process, mapping)))
			continue;
		/*
		 * musl's allocator is in its loader, and so is there before the library that we
		 * preload.
		 */
		if (options->command_library && (target->reasons & HEAP_IN_TREE) &&
		    allocator_is_musl_loader(mapping_index(mapping)))
			target->program.awaits_library = true;
		else
			done &= use_uprobes(target, mapping, now_ns);
	}
	target->program.has_source &= !bypasses_library;
	target->program.has_own_allocator |= bypasses_library;
	target->program.examined = done;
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
	target->was_followed = true;
	target->context->stats.unprobed++;
	log_warn("cannot probe the heap of pid %d: %s", pid, err->text);
}

static void note_start(struct target *target)
{
	struct target_context *context = target->context;
	const struct target_program *program = &target->program;
	bool is_probed = target->probing && probing_has_begun(target->probing) &&
			 !probing_failure(target->probing);

	if (!target->was_counted_late && (target->ran_unwatched || target->is_late) &&
	    (is_probed || (target->ran_unwatched && target->own_library))) {
		target->was_counted_late = true;
		context->stats.probed_late++;
	}
	if (target->was_followed || !(is_probed || program->has_library || program->runs_go))
		return;
	target->was_followed = true;
	context->stats.sampled += !program->runs_go;
	if (is_probed && !probing_sees_frees(&context->probing))
		advice_on_old_kernel(target);
}

static uint64_t run_probing(struct target *target, uint64_t now_ns)
{
	if (target->probing && probing_is_spent(target->probing))
		give_up_probing(target, now_ns);
	if (!target->probing)
		return UINT64_MAX;
	if (!target->program.has_library &&
	    (!probing_sees_frees(&target->context->probing) || probing_failure(target->probing)))
		in_use_set_since(target->process, IN_USE_UNKNOWN);
	return probing_run(target->probing, now_ns);
}

uint64_t target_run(struct target *target, uint64_t now_ns)
{
	bool was_dirty = target->dirty;

	if (target->dirty)
		target->dirty = !examine(target, now_ns);
	if (now_ns >= target->scrub_due_ns)
		scrub_children(target, now_ns);
	report_failure(target);

	uint64_t due_ns = run_probing(target, now_ns);

	note_start(target);
	if (inject(target))
		due_ns = MIN(due_ns, now_ns + INJECTION_POLL_NS);
	if (was_dirty || !target->program.has_account)
		update_books(target);
	return MIN(due_ns, target->scrub_due_ns);
}

bool target_settled(const struct target *target)
{
	if (target->injection && !injection_is_over(target->injection))
		return false;
	/* The news of the library's mapping can come after that of the injection. */
	if (is_injected(target) && !target->program.has_source)
		return false;
	return !target->dirty && (!target->probing || probing_has_begun(target->probing));
}
