#include "heap/probing.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"

#define ATTACH_SPACING_NS (50 * NS_PER_MS)
#define ATTACH_BURST 20
#define CHILDHOOD_NS (10 * NS_PER_SEC)
/* A process's clock goes with it, so in a pause it is read this often. */
#define READING_NS (100 * NS_PER_MS)

struct probed_file {
	struct mapping *mapping;
	struct attachment *attachment;
};

struct probing {
	struct probing_context *context;
	struct process *process;
	VEC(struct probed_file) files;
	enum attach_mode mode;
	bool mode_reached, begun, stopped, throttled, called_rough;

	/* These are used only under a budget. */
	uint16_t budget;
	struct governor governor;
	struct gaps gaps;
	struct gaps_reading reading;
	uint64_t reading_due_ns;
	uint64_t child_until_ns;
};

uint16_t probing_take_budget(struct probing_context *context)
{
	/* In rotation, since a probe that is being removed still charges its old one. */
	for (size_t tries = 0; tries < MAX_HEAP_BUDGETS; tries++) {
		uint16_t budget = ++context->last_budget % MAX_HEAP_BUDGETS;

		if (budget && !context->budget_taken[budget]) {
			context->budget_taken[budget] = true;
			return budget;
		}
	}
	return 0;
}

struct probing *probing_new(struct probing_context *context, struct process *process, bool is_child,
			    uint64_t now_ns)
{
	uint16_t budget = context->limits ? probing_take_budget(context) : 0;

	if (context->limits && !budget)
		return NULL;

	struct probing *probing = xcalloc(1, sizeof(*probing));

	probing->context = context;
	probing->process = process_ref(process);
	probing->budget = budget;
	if (budget) {
		governor_init(&probing->governor, context->limits, &context->budgets[budget],
			      is_child ? context->children_paid_until_ns : 0, now_ns);
		probing->child_until_ns = is_child ? now_ns + CHILDHOOD_NS : 0;
		context->budgets[budget].return_cost_ns = context->costs.return_ns;
	}
	return probing;
}

static struct gaps_reading take_reading(struct probing *probing)
{
	const struct heap_budget *budget = probing->governor.budget;
	struct timespec cpu;
	clockid_t clock;

	if (!probing->stopped && clock_getcpuclockid(probing->process->pid, &clock) == 0 &&
	    clock_gettime(clock, &cpu) == 0)
		probing->reading = (struct gaps_reading){
			MAX(timespec_to_ns(cpu), probing->reading.cpu_ns),
			(uint64_t)((double)budget->cost_ns * probing->context->costs.undisturbed),
			budget->calls, clock_mono_ns()
		};
	return probing->reading;
}

static bool is_any(const struct process *process, const struct mapping *mapping)
{
	return true;
}

void probing_stop(struct probing *probing)
{
	if (probing->budget)
		gaps_update(&probing->gaps, take_reading(probing));
	probing->stopped = true;
	probing_drop_files(probing, is_any);
}

void probing_free(struct probing *probing)
{
	if (!probing)
		return;
	probing_drop_files(probing, is_any);
	vec_fini(&probing->files);
	gaps_fini(&probing->gaps);
	probing->context->budget_taken[probing->budget] = false;
	process_unref(probing->process);
	free(probing);
}

void probing_set_process(struct probing *probing, struct process *process)
{
	process->in_use_since_ns = probing->process->in_use_since_ns;
	process_unref(probing->process);
	probing->process = process_ref(process);
}

void probing_add_file(struct probing *probing, struct mapping *mapping, struct allocator *allocator)
{
	struct probing_context *context = probing->context;
	struct attachment_options options = { .ref = process_file_ref(probing->process, mapping),
					      .pid = probing->process->pid,
					      .planner = allocator_plan,
					      .input = allocator,
					      .input_size = sizeof(*allocator) };
	struct mapping *kept = mapping_ref(mapping);

	vec_for_each(file, &probing->files) {
		if (mapping_file_key(file->mapping) == mapping_file_key(mapping)) {
			attachment_move(file->attachment, &options.ref);
			mapping_unref(file->mapping);
			file->mapping = kept;
			return;
		}
	}
	allocator->costs = context->costs;
	allocator->budget = probing->budget;
	allocator->no_return_probes = !uprobe_returns_are_safe();
	allocator->few_entries = context->attacher->probes->link_type == UPROBE_PERF_LINK;
	vec_push(&probing->files,
		 (struct probed_file){ kept, attachment_new(context->attacher, &options) });
	attachment_set(probing->files.items[probing->files.len - 1].attachment, probing->mode);
}

void probing_drop_files(struct probing *probing,
			bool (*unwanted)(const struct process *, const struct mapping *))
{
	size_t kept = 0;

	vec_for_each(file, &probing->files) {
		if (unwanted(probing->process, file->mapping)) {
			attachment_free(file->attachment);
			mapping_unref(file->mapping);
		} else {
			probing->files.items[kept++] = *file;
		}
	}
	probing->files.len = kept;
}

static void set_mode(struct probing *probing, enum attach_mode mode)
{

	/* This comes first, or a window could close on blocks whose frees went unseen. */
	probing->process->in_use_since_ns = IN_USE_UNKNOWN;
	probing->mode = mode;
	probing->mode_reached = false;
	vec_for_each(file, &probing->files)
		attachment_set(file->attachment, mode);
}

static void explain_throttling(struct probing *probing, const char *why)
{
	if (probing->throttled)
		return;
	probing->throttled = true;
	probing->context->nr_throttled++;
	log_warn(
		"pid %d %s, so its allocation totals are estimates and its in-use figures are left out; "
		"to get them, use --heap-mode inject, preload libsmolder-heap.so, or set --heap-overhead off",
		probing->process->pid, why);
}

void probing_budget_spent(struct probing *probing, uint64_t now_ns)
{
	if (!probing->budget || probing->stopped || probing->mode == ATTACH_NONE ||
	    !probing->governor.budget->spent)
		return;
	gaps_pause(&probing->gaps, take_reading(probing));
	governor_pause(&probing->governor, now_ns);
	set_mode(probing, ATTACH_NONE);
	explain_throttling(probing, "allocates too fast to be probed all the time");
}

static void count_attach(struct probing_context *context, uint64_t now_ns)
{
	context->attaches_paid_until_ns =
		MAX(context->attaches_paid_until_ns, now_ns) + ATTACH_SPACING_NS;
}

void probing_scrub_children(struct probing *probing, uint64_t unseen_ns, uint64_t now_ns)
{
	if (probing->mode == ATTACH_NONE)
		return;
	if (probing->budget) {
		governor_charge(&probing->governor, unseen_ns, now_ns);
		probing_budget_spent(probing, now_ns);
	}
	/* Pausing frees the children too. */
	if (probing->mode != ATTACH_NONE)
		count_attach(probing->context, now_ns);
	vec_for_each(file, &probing->files)
		attachment_scrub(file->attachment);
}

static uint64_t next_attach_ns(const struct probing_context *context)
{
	uint64_t paid_until_ns = context->attaches_paid_until_ns;

	return paid_until_ns - MIN(paid_until_ns, ATTACH_BURST * ATTACH_SPACING_NS);
}

static void resume(struct probing *probing, uint64_t now_ns)
{
	struct probing_context *context = probing->context;

	context->last_phase = context->last_phase % UINT32_MAX + 1;
	if (probing->budget && !governor_resume(&probing->governor, context->last_phase, now_ns))
		return;
	count_attach(context, now_ns);
	if (probing->budget) {
		bool is_partial = probing->governor.mode == ATTACH_ENTRIES;

		gaps_begin(&probing->gaps, is_partial ? context->last_phase : 0,
			   take_reading(probing));
		if (!context->limits->may_probe_fully)
			explain_throttling(probing,
					   "can be probed only lightly on a kernel this old");
	}
	set_mode(probing, probing->budget ? probing->governor.mode : ATTACH_FULL);
}

static bool has_reached_mode(const struct probing *probing)
{
	vec_for_each(file, &probing->files)
		if (attachment_mode(file->attachment) != probing->mode &&
		    !attachment_failure(file->attachment))
			return false;
	return true;
}

static uint64_t resume_due_ns(const struct probing *probing)
{
	uint64_t due_ns = probing->budget	       ? probing->governor.due_ns :
			  probing->mode == ATTACH_NONE ? 0 :
							 UINT64_MAX;

	return MAX(due_ns, next_attach_ns(probing->context));
}

uint64_t probing_run(struct probing *probing, uint64_t now_ns)
{
	if (probing->stopped || !probing->files.len)
		return UINT64_MAX;
	if (now_ns >= resume_due_ns(probing))
		resume(probing, now_ns);
	if (!probing->mode_reached && probing->mode != ATTACH_NONE && has_reached_mode(probing)) {
		probing->mode_reached = probing->begun = true;
		if (probing->mode == ATTACH_FULL)
			probing->process->in_use_since_ns = now_ns;
		if (probing->budget)
			gaps_probes_are_on(&probing->gaps, take_reading(probing));
	}
	if (probing_failure(probing))
		probing->process->in_use_since_ns = IN_USE_UNKNOWN;
	if (now_ns < probing->child_until_ns)
		probing->context->children_paid_until_ns =
			MAX(probing->context->children_paid_until_ns,
			    probing->governor.budget->paid_until_ns);
	if (!probing->budget || probing->mode != ATTACH_NONE)
		return resume_due_ns(probing);
	if (now_ns >= probing->reading_due_ns) {
		gaps_update(&probing->gaps, take_reading(probing));
		probing->reading_due_ns = now_ns + READING_NS;
	}
	return MIN(resume_due_ns(probing), probing->reading_due_ns);
}

bool probing_has_begun(const struct probing *probing)
{
	return probing->begun || !probing->files.len;
}

const struct error *probing_failure(const struct probing *probing)
{
	vec_for_each(file, &probing->files)
		if (attachment_failure(file->attachment))
			return attachment_failure(file->attachment);
	return NULL;
}

void probing_fill_gaps(struct probing *probing, struct window *window, size_t nr_rows)
{
	if (!probing->budget)
		return;
	gaps_update(&probing->gaps, take_reading(probing));
	gaps_fill(&probing->gaps, window, nr_rows);
	if (!probing->called_rough && probing->gaps.rough) {
		probing->called_rough = true;
		log_warn(
			"pid %d does little but allocate, so a probe changes its pace too much to measure: "
			"trust the shares of its call sites, but not its totals",
			probing->process->pid);
	}
}
