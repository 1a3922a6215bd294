#include "heap/uprobe/probing.h"

#include "base/alloc.h"
#include "base/clock.h"

#define CHILDHOOD_NS (10 * NS_PER_SEC)
/* At each trap the kernel goes through every target's links. Measured with 50 and 300 targets. */
#define LINK_COST_NS 40

struct probed_file {
	struct mapping *mapping;
	struct attachment *attachment;
};

struct probing {
	struct probing_context *context;
	pid_t pid;
	uint32_t phase;
	VEC(struct probed_file) files;
	bool is_child, is_on, has_begun;
	uint64_t child_until_ns, ended_ns;
};

static struct heap_budget *budget_of(const struct probing *probing)
{
	return governor_budget(&probing->context->governor, probing->phase);
}

struct probing *probing_new(struct probing_context *context, pid_t pid, bool is_child,
			    uint64_t now_ns)
{
	struct probing fresh = { context, pid, governor_open(&context->governor, 0),
				 .is_child = is_child && context->governor.limits };

	return fresh.phase ? xmemdup(&fresh, sizeof(fresh)) : NULL;
}

static void change_crowd(struct probing_context *context, const struct mapping *mapping, int change)
{
	uint64_t key = mapping_file_key(mapping);
	uint64_t count = map_get_num(&context->crowds, key) + (uint64_t)change;

	if (count)
		map_put_num(&context->crowds, key, count);
	else
		map_remove(&context->crowds, key);
}

static uint32_t crowd_cost_ns(const struct probing *probing)
{
	uint64_t largest = 1;

	vec_for_each(file, &probing->files)
		largest = MAX(largest, map_get_num(&probing->context->crowds,
						   mapping_file_key(file->mapping)));
	return (uint32_t)(largest - 1) * LINK_COST_NS;
}

static bool is_any(const struct process *process, const struct mapping *mapping)
{
	return true;
}

static void share_debt(struct probing *probing, uint64_t now_ns)
{
	uint64_t *shared_ns = &probing->context->children_paid_until_ns;

	if (now_ns < probing->child_until_ns)
		*shared_ns = MAX(*shared_ns, budget_of(probing)->paid_until_ns);
}

void probing_end(struct probing *probing, bool keep_samples)
{
	probing->ended_ns = clock_mono_ns();
	if (!keep_samples)
		budget_of(probing)->spent = true;
	share_debt(probing, probing->ended_ns);
	probing_drop_files(probing, NULL, is_any);
	vec_fini(&probing->files);
	vec_push(&probing->context->ended, probing);
}

void probing_reap(struct probing_context *context, uint64_t time_ns)
{
	size_t kept = 0;

	vec_for_each(it, &context->ended) {
		if ((*it)->ended_ns > time_ns) {
			context->ended.items[kept++] = *it;
			continue;
		}
		governor_close(&context->governor, (*it)->phase);
		free(*it);
	}
	context->ended.len = kept;
	if (!kept)
		vec_fini(&context->ended);
}

bool probing_sees_frees(const struct probing_context *context)
{
	return !context->governor.limits || context->governor.limits->may_probe_fully;
}

void probing_add_file(struct probing *probing, const struct process *process,
		      struct mapping *mapping, struct allocator *allocator)
{
	struct probing_context *context = probing->context;
	struct attachment_options options = {
		.ref = process_file_ref(process, mapping),
		.pid = probing->pid,
		.governed_phase = context->governor.limits ? probing->phase : 0,
		.planner = allocator_plan,
		.input = allocator,
		.input_size = sizeof(*allocator),
	};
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
	allocator->budget = probing->phase % MAX_HEAP_BUDGETS;
	allocator->no_return_probes = !uprobe_returns_are_safe();
	allocator->entries_only = !probing_sees_frees(context);

	struct probed_file file = { kept, attachment_new(context->attacher, &options) };

	vec_push(&probing->files, file);
	change_crowd(context, mapping, 1);
	if (probing->is_on)
		attachment_start(file.attachment);
}

size_t probing_drop_files(struct probing *probing, const struct process *process,
			  bool (*unwanted)(const struct process *, const struct mapping *))
{
	size_t kept = 0;

	vec_for_each(file, &probing->files) {
		if (unwanted(process, file->mapping)) {
			attachment_free(file->attachment);
			change_crowd(probing->context, file->mapping, -1);
			mapping_unref(file->mapping);
		} else {
			probing->files.items[kept++] = *file;
		}
	}
	probing->files.len = kept;
	return kept;
}

void probing_scrub_children(struct probing *probing, uint64_t unseen_ns, uint64_t now_ns)
{
	if (!probing->is_on)
		return;
	governor_charge(&probing->context->governor, probing->phase, unseen_ns, now_ns);
	vec_for_each(file, &probing->files)
		attachment_scrub(file->attachment);
}

/* A child waits until half of the children's credit is free. */
static uint64_t start_due_ns(const struct probing *probing)
{
	const struct probing_context *context = probing->context;
	uint64_t paid_until_ns = probing->is_child ? context->children_paid_until_ns : 0;

	return MAX(paid_until_ns - MIN(paid_until_ns, budget_of(probing)->credit_ns / 2),
		   attacher_free_at_ns(context->attacher));
}

static void start(struct probing *probing, uint64_t now_ns)
{
	if (probing->is_child) {
		budget_of(probing)->paid_until_ns = probing->context->children_paid_until_ns;
		probing->child_until_ns = now_ns + CHILDHOOD_NS;
	}
	probing->is_on = true;
	vec_for_each(file, &probing->files)
		attachment_start(file->attachment);
}

static bool is_attaching(const struct probing *probing)
{
	vec_for_each(file, &probing->files)
		if (!attachment_is_on(file->attachment) && !attachment_failure(file->attachment))
			return true;
	return false;
}

uint64_t probing_run(struct probing *probing, uint64_t now_ns)
{
	if (!probing->is_on && probing->files.len) {
		if (now_ns < start_due_ns(probing))
			return start_due_ns(probing);
		start(probing, now_ns);
	}
	budget_of(probing)->crowd_ns = crowd_cost_ns(probing);
	probing->has_begun |= !is_attaching(probing);
	share_debt(probing, now_ns);
	return UINT64_MAX;
}

bool probing_has_begun(const struct probing *probing)
{
	return probing->has_begun;
}

bool probing_is_spent(const struct probing *probing)
{
	return __atomic_load_n(&budget_of(probing)->spent, __ATOMIC_RELAXED);
}

const struct error *probing_failure(const struct probing *probing)
{
	vec_for_each(file, &probing->files)
		if (attachment_failure(file->attachment))
			return attachment_failure(file->attachment);
	return NULL;
}
