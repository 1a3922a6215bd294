#include "heap/heap.h"

#include <signal.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "capture/in_use.h"
#include "heap/library/library.h"
#include "heap/target.h"
#include "heap/uprobe/turns.h"
#include "process/procfs.h"

#define FIRST_LOOK_NS NS_PER_SEC
#define LEAVE_LIMIT_NS (1500 * NS_PER_MS)
#define LOOK_NS (5 * NS_PER_SEC)

/* Work that reads all of /proc, or that takes a while.  */
struct survey {
	struct job job;
	struct heap *heap;
	const struct heap_maps *maps;
	uint32_t phase;
	struct library_users users;
	struct turns_sizes sizes;
	struct trap_costs costs;
	struct uprobe_links links;
	int code;
	struct error err;
};

struct heap {
	struct target_context context;
	struct map targets; /* by pid */
	struct attachment *command_library;
	struct turns turns;
	uint64_t look_due_ns;	  /* for the next reading of every process's size */
	uint64_t event_overflows; /* as of the last search for the library's users */
	size_t nr_surveys;
	bool stopped;
};

DEFINE_AUTO(heap)

static struct survey *new_survey(struct heap *heap, void (*run)(struct job *),
				 void (*done)(struct job *))
{
	struct survey *survey = xcalloc(1, sizeof(*survey));

	survey->job = (struct job){ .run = run, .done = done };
	survey->heap = heap;
	heap->nr_surveys++;
	return survey;
}

static void start_survey(struct survey *survey)
{
	workers_submit(survey->heap->context.options.workers, &survey->job);
}

static void end_survey(struct survey *survey)
{
	survey->heap->nr_surveys--;
	vec_fini(&survey->users);
	vec_fini(&survey->sizes);
	free(survey);
}

static void users_run(struct job *job)
{
	library_find_users(&((struct survey *)job)->users);
}

static void users_done(struct job *job)
{
	struct survey *survey = (struct survey *)job;

	vec_for_each(pid, &survey->users)
		heap_add_target(survey->heap, *pid, HEAP_HAS_LIBRARY);
	end_survey(survey);
}

static void sizes_run(struct job *job)
{
	turns_read_sizes(&((struct survey *)job)->sizes);
}

static void sizes_done(struct job *job)
{
	struct survey *survey = (struct survey *)job;
	struct heap *heap = survey->heap;
	uint64_t now_ns = clock_mono_ns();

	heap->look_due_ns = now_ns + (heap->turns.sizes.len ? LOOK_NS : FIRST_LOOK_NS);
	vec_for_each(size, &survey->sizes) {
		const struct process *process =
			processes_find(capture_processes(heap->context.options.capture), size->pid);

		if (process && process->admission == ADMISSION_REFUSED)
			size->bytes = 0; /* so it never grows, and takes no turn */
	}
	turns_update(&heap->turns, &survey->sizes, now_ns);
	map_for_each(slot, &heap->targets) {
		struct target *target = slot->ptr;

		if ((target->reasons & HEAP_HAS_TURN) &&
		    !turns_has_place(&heap->turns, target->process->pid)) {
			target->reasons &= ~HEAP_HAS_TURN;
			target_stop_probing(target);
		}
	}
	for (size_t i = 0; i < TURNS_PLACES; i++)
		if (heap->turns.places[i].pid)
			heap_add_target(heap, heap->turns.places[i].pid, HEAP_HAS_TURN);
	end_survey(survey);
}

static void costs_run(struct job *job)
{
	struct survey *survey = (struct survey *)job;

	survey->code = trap_costs_measure(survey->maps, survey->phase % MAX_HEAP_BUDGETS,
					  &survey->costs, &survey->links, &survey->err);
}

static void costs_done(struct job *job)
{
	struct survey *survey = (struct survey *)job;
	struct target_context *context = &survey->heap->context;
	const struct trap_costs *costs = &survey->costs;

	attacher_close(&context->attacher, &survey->links);
	context->probing.costs = *costs;
	context->costs_known = true;
	if (survey->code < 0) {
		log_warn("cannot use uprobes on allocators: %s", survey->err.text);
		context->cannot_probe = true;
	}
	log_debug("a trap costs %u ns, or %u ns if stepped, and a return probe %u ns",
		  costs->emulated_ns, costs->stepped_ns, costs->return_ns);
	end_survey(survey);
}

/* Only once a target needs it: most runs use the library alone. */
static void measure_costs(struct heap *heap)
{
	struct probing_context *probing = &heap->context.probing;
	struct survey *survey = new_survey(heap, costs_run, costs_done);

	survey->maps = heap->context.attacher.maps;
	survey->phase = governor_open(&probing->governor, 0);
	governor_budget(&probing->governor, survey->phase)->credit_ns = INT64_MAX;
	start_survey(survey);
}

static void probe_command_library(struct heap *heap)
{
	struct target_context *context = &heap->context;
	unsigned int chosen = LIBRARY_COMMAND_SWITCH;
	struct stat st;

	if (stat(context->options.command_library, &st) == 0)
		context->command_library_ino = st.st_ino;
	heap->command_library = attachment_new(&context->attacher,
					       &(struct attachment_options){
						       .ref.path = context->options.command_library,
						       .planner = library_plan,
						       .input = &chosen,
						       .input_size = sizeof(chosen),
					       });
	attachment_start(heap->command_library);
}

/* The library and uprobes both report through BPF, which leaves Go's records. */
static int do_without_bpf(struct heap_options *options, struct error *err)
{
	if (options->inject)
		return error_msg(err, -EOPNOTSUPP,
				 "--heap-mode inject needs BPF; smolder doctor says what it lacks");
	if (options->asked)
		log_warn("without BPF, --profile memory covers Go's heaps and not malloc; "
			 "--profile faults works with any allocator");
	options->use_library = options->use_uprobes = false;
	return 0;
}

int heap_new(const struct heap_options *options, struct heap **out, struct error *err)
{
	AUTO(heap) struct heap *heap = xcalloc(1, sizeof(*heap));
	struct target_context *context = &heap->context;
	const struct heap_maps *maps = programs_heap_maps(capture_programs(options->capture));

	context->options = *options;
	context->go = go_heaps_new(&context->options);
	options = &context->options;
	if (!maps && do_without_bpf(&context->options, err) < 0)
		return error_code(err);
	context->probing.attacher = &context->attacher;
	context->books = books_new(options);
	context->probing.governor.limits = options->limits;
	context->probing.governor.budgets = maps ? maps->budgets : NULL;
	context->costs_known = !options->limits;
	heap->look_due_ns =
		options->whole_host && options->asked && options->use_uprobes ? 0 : UINT64_MAX;
	if (attacher_init(&context->attacher, maps, options->workers,
			  options->limits && (options->use_uprobes || options->inject), err) < 0)
		return error_code(err);
	if (options->command_library)
		probe_command_library(heap);
	if (options->whole_host && options->use_library)
		start_survey(new_survey(heap, users_run, users_done));
	*out = TAKE(heap);
	return 0;
}

static void check_keeper(struct heap *heap, uint64_t now_ns)
{
	struct keeper *keeper = heap->context.attacher.keeper;

	if (!keeper || !keeper_has_died(keeper, now_ns))
		return;
	log_warn("smolder could not run for a while, so its uprobes were taken off; "
		 "the heaps that they followed are left out");
	map_for_each(slot, &heap->targets)
		target_lose_probes(slot->ptr);
}

void heap_stop(struct heap *heap)
{
	if (!heap->stopped)
		check_keeper(heap, clock_mono_ns());
	heap->stopped = true;
	attachment_free(TAKE(heap->command_library));
	map_for_each(slot, &heap->targets)
		target_free(slot->ptr);
	map_fini(&heap->targets);
}

void heap_free(struct heap *heap)
{
	if (!heap)
		return;
	heap_stop(heap);

	uint64_t deadline_ns = clock_mono_ns() + LEAVE_LIMIT_NS;

	vec_for_each(injection, &heap->context.leaving)
		injection_free(*injection, deadline_ns);
	vec_fini(&heap->context.leaving);
	probing_reap(&heap->context.probing, UINT64_MAX);
	map_fini(&heap->context.probing.crowds);
	books_free(heap->context.books);
	map_fini(&heap->context.libraries);
	map_fini(&heap->context.explained);
	turns_fini(&heap->turns);
	go_heaps_free(heap->context.go);
	attacher_fini(&heap->context.attacher);
	free(heap);
}

static struct target *add_target(struct heap *heap, struct process *process, unsigned int reasons)
{
	struct target *target = map_get(&heap->targets, process->pid);

	if (!target) {
		target = target_new(&heap->context, process);
		map_put(&heap->targets, process->pid, target);
	}
	target->dirty |= (reasons & ~target->reasons) != 0;
	target->reasons |= reasons;
	target->seen_in_cgroup |= (reasons & (HEAP_IN_CGROUP | HEAP_OFFERED)) != 0;
	return target;
}

void heap_add_target(struct heap *heap, pid_t pid, enum heap_reason reason)
{
	struct processes *processes = capture_processes(heap->context.options.capture);

	if (pid != getpid() && !heap->stopped)
		add_target(heap, processes_at(processes, pid, clock_mono_ns()), reason);
}

void heap_reconsider(struct heap *heap)
{
	map_for_each(slot, &heap->targets)
		((struct target *)slot->ptr)->dirty = true;
}

void heap_notice(struct heap *heap, const struct notice_record *notice)
{
	struct target *target = map_get(&heap->targets, notice->pid);

	/* A spent budget needs only to wake the loop: heap_run() will find it. */
	if (target && notice->notice == NOTICE_LEADER_LEFT)
		target_leader_left(target);
}

void heap_process_changed(struct heap *heap, struct process *process, enum process_change change)
{
	const struct heap_options *options = &heap->context.options;

	if (heap->stopped || change == PROCESS_ENDED)
		return;
	if (change == PROCESS_FORKED) {
		struct target *parent = map_get(&heap->targets, process->ancestors[0]);
		unsigned int inherited =
			parent ? parent->reasons & (HEAP_IN_TREE | HEAP_IN_CGROUP) : 0;

		if (parent && parent->process->admission == ADMISSION_WITH_HEAP)
			inherited |= parent->reasons & HEAP_OFFERED;
		target_free(map_remove(&heap->targets, process->pid));
		if (parent)
			target_forked(parent, process);
		if (inherited)
			target_inherit(add_target(heap, process, inherited), parent);
	}
	if (options->whole_host && options->use_library && process->space->preloads_heap_library &&
	    process->ended_ns == PROCESS_CURRENT)
		add_target(heap, process, HEAP_HAS_LIBRARY);

	struct target *target = map_get(&heap->targets, process->pid);

	if (!target)
		return;
	if (change == PROCESS_STARTED && target->process != process) {
		target->ran_unwatched |= target->program.has_source;
		target_set_process(target, process);
	}
	target->dirty = true;
}

uint64_t heap_run(struct heap *heap, uint64_t now_ns)
{
	struct target_context *context = &heap->context;
	uint64_t due_ns = UINT64_MAX;

	if (heap->stopped) {
		books_run(context->books, now_ns);
		return go_heaps_run(context->go, now_ns);
	}
	check_keeper(heap, now_ns);
	if (now_ns >= heap->look_due_ns) {
		heap->look_due_ns = UINT64_MAX;
		start_survey(new_survey(heap, sizes_run, sizes_done));
	}
	map_for_each(slot, &heap->targets) {
		uint64_t target_due_ns = target_run(slot->ptr, now_ns);

		due_ns = MIN(due_ns, target_due_ns);
	}
	if (context->attacher.keeper && context->probing.crowds.len)
		due_ns = MIN(due_ns, clock_next_tick_ns(now_ns, KEEPER_CHECK_NS));
	if (context->costs_wanted && !context->probing.governor.last_phase)
		measure_costs(heap);

	uint64_t go_due_ns = go_heaps_run(context->go, now_ns);
	uint64_t books_due_ns = books_run(context->books, now_ns);

	return MIN(MIN(due_ns, go_due_ns), MIN(books_due_ns, heap->look_due_ns));
}

static bool keep_target(struct map_slot *slot, void *unused)
{
	struct target *target = slot->ptr;
	struct process *process = target->process;
	bool alive = kill(process->pid, 0) == 0 || errno != ESRCH;

	if (!target->seen_in_cgroup)
		target->reasons &= ~(HEAP_IN_CGROUP | HEAP_OFFERED);
	if (!target->dirty && !process->space->preloads_heap_library)
		target->reasons &= ~HEAP_HAS_LIBRARY;
	target->seen_in_cgroup = false;
	if (alive && target->reasons) {
		target_tidy(target);
		return true;
	}
	/*
	 * A process that is exiting has left its cgroup's list, and its last snapshot is still
	 * true.
	 */
	if (alive && target->program.has_source && procfs_status_field(process->pid, "VmSize") >= 0)
		in_use_set_since(process, IN_USE_UNKNOWN);
	if (alive && target->program.runs_go && !target->context->options.whole_host &&
	    procfs_status_field(process->pid, "VmSize") >= 0)
		go_heaps_drop(target->context->go, process);
	target_free(target);
	return false;
}

void heap_sweep(struct heap *heap)
{
	map_filter(&heap->targets, keep_target, NULL);
}

void heap_close_window(struct heap *heap)
{
	uint64_t now_ns = clock_mono_ns();

	check_keeper(heap, now_ns);
	go_heaps_close_window(heap->context.go);
	books_read(heap->context.books);
	/* A profile with a hole in it would be wrong, so one that is merged gets no second try. */
	map_for_each(slot, &heap->targets)
		if (!heap->context.options.merges_windows)
			target_retry(slot->ptr, now_ns);
}

bool heap_is_reading_for(const struct heap *heap, const struct window *window)
{
	return go_heaps_is_reading_for(heap->context.go, window) ||
	       books_is_reading(heap->context.books);
}

void heap_finish_window(struct heap *heap, struct window *window)
{
	const struct heap_options *options = &heap->context.options;
	uint64_t overflows = capture_get_stats(options->capture).event_overflows;

	if (!heap->stopped)
		check_keeper(heap, clock_mono_ns());
	books_finish_window(heap->context.books, window,
			    heap->stopped && !capture_has_closed_windows(options->capture));
	probing_reap(&heap->context.probing, window->end_ns);
	if (options->whole_host && options->use_library && overflows != heap->event_overflows &&
	    !heap->stopped)
		start_survey(new_survey(heap, users_run, users_done));
	heap->event_overflows = overflows;
	if (options->whole_host && !heap->stopped) {
		go_heaps_add_sampled(heap->context.go, window);
		go_heaps_run(heap->context.go, clock_mono_ns());
	}
	go_heaps_finish_window(heap->context.go, window);
}

bool heap_settled(const struct heap *heap)
{
	map_for_each(slot, &heap->targets)
		if (!target_settled(slot->ptr))
			return false;
	return go_heaps_settled(heap->context.go) && !heap->nr_surveys &&
	       !heap->context.attacher.nr_busy;
}

void heap_explain_unseen(struct heap *heap)
{
	const struct heap_options *options = &heap->context.options;
	const struct error *err =
		heap->command_library ? attachment_failure(heap->command_library) : NULL;

	heap->context.settled_ns = clock_mono_ns();
	if (err)
		log_warn("cannot probe %s: %s", options->command_library, err->text);
	map_for_each(slot, &heap->targets)
		if (!((struct target *)slot->ptr)->program.awaits_library)
			target_explain_unseen(slot->ptr);
}

bool heap_injection_failed(const struct heap *heap)
{
	return heap->context.injection_failed;
}

struct heap_stats heap_get_stats(const struct heap *heap)
{
	struct heap_stats stats = heap->context.stats;

	stats.unexplained = *books_unexplained(heap->context.books);
	return stats;
}
