#include "capture/bpf/interpreters.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/random.h"
#include "capture/bpf/seqlock.h"
#include "runtimes/interpreted.h"

#define MAX_EXPLAINED 1024

struct interpreters {
	const struct walk_maps *maps;
	const struct sample_maps *samples;
	struct symbols symbols;
	struct runtime_stack **arriving; /* by scratch slot */
	struct map explained;		 /* serials of the files whose frames cannot be read */
};

struct interpreters *interpreters_new(const struct programs *programs)
{
	struct interpreters *interpreters = xcalloc(1, sizeof(*interpreters));

	interpreters->maps = programs_walk_maps(programs);
	interpreters->samples = programs_sample_maps(programs);
	*interpreters->maps->symbol_seed = random_u64();
	interpreters->arriving = xcalloc(interpreters->samples->nr_scratch, sizeof(void *));
	return interpreters;
}

void interpreters_free(struct interpreters *interpreters)
{
	if (!interpreters)
		return;
	for (size_t i = 0; i < interpreters->samples->nr_scratch; i++)
		free(interpreters->arriving[i]);
	free(interpreters->arriving);
	symbols_fini(&interpreters->symbols);
	map_fini(&interpreters->explained);
	free(interpreters);
}

void interpreters_take_record(struct interpreters *interpreters, const void *record, size_t size)
{
	const struct runtime_stack *stack = record;

	if (size < offsetof(struct symbol_piece, data))
		return;
	if (stack->type == RECORD_SYMBOL && symbols_add(&interpreters->symbols, record, size))
		__atomic_fetch_add(interpreters->maps->symbol_seed, 1, __ATOMIC_SEQ_CST);
	if (stack->type == RECORD_RUNTIME_STACK && size == runtime_stack_size(stack) &&
	    size <= sizeof(*stack) && stack->scratch < interpreters->samples->nr_scratch) {
		free(interpreters->arriving[stack->scratch]);
		interpreters->arriving[stack->scratch] = xmemdup(stack, size);
	}
}

struct runtime_stack *interpreters_claim(struct interpreters *interpreters,
					 const struct trace_head *head)
{
	if (!(head->flags & TRACE_INTERPRETED) ||
	    head->scratch >= interpreters->samples->nr_scratch)
		return NULL;
	return TAKE(interpreters->arriving[head->scratch]);
}

static void write_table(struct runtime_table *table, const struct runtime_table *from)
{
	seqlock_begin(&table->seq);
	table->walker = from->walker;
	table->key = from->key;
	memcpy(table->config, from->config, sizeof(table->config));
	seqlock_end(&table->seq);
}

static void explain(struct interpreters *interpreters, const struct mapping *mapping,
		    const struct error *err)
{
	uint32_t serial = objfile_serial(mapping->file);

	if (map_get_num(&interpreters->explained, serial) ||
	    interpreters->explained.len >= MAX_EXPLAINED)
		return;
	map_put_num(&interpreters->explained, serial, 1);
	log_warn("stacks in %s have native frames alone: %s", mapping->path, err->text);
}

/* An interpreter can be unloaded, and come back at another address. */
static void put_table(struct interpreters *interpreters, const struct runtime_table *wanted)
{
	struct runtime_table *table =
		slots_claim(&interpreters->maps->runtime_tables, &wanted->key);

	if (table && (!same_process(&table->key, &wanted->key) ||
		      (table->walker == wanted->walker &&
		       memcmp(table->config, wanted->config, sizeof(table->config)) != 0)))
		write_table(table, wanted);
	*interpreters->maps->has_runtimes = true;
}

static void start_walking(struct interpreters *interpreters, const struct trace *trace,
			  const struct mapping *mapping, const struct runtime_module *module)
{
	const struct index_runtime *file = index_runtime(mapping_index(mapping));
	struct runtime_target target = { mapping_address(mapping, file->code_off),
					 trace->process->space->exe_path };
	struct runtime_table wanted = { .walker = module->walker, .key = trace->process->key };
	struct error err;

	if (module->configure(file, &target, wanted.config, &err) < 0) {
		explain(interpreters, mapping, &err);
		return;
	}
	if (!mapping_contains(mapping, target.code_addr))
		return;
	if (trace->process->ended_ns == PROCESS_CURRENT)
		put_table(interpreters, &wanted);
	/* A short-lived worker may be gone by now, but more of its kind will come. */
	wanted.key = family_key(&trace->head);
	if (trace->head.family)
		put_table(interpreters, &wanted);
}

static void place_by_code(const struct native_stack *native, struct runtime_stack *stack)
{
	uint16_t loops[MAX_USER_FRAMES];
	size_t nr_loops = 0;

	for (uint16_t i = 0; i < native->len; i++)
		if (native->roles[i] == ROLE_LOOP)
			loops[nr_loops++] = i;
	interpreted_place_by_code(stack, loops, nr_loops, native->end == STACK_WHOLE);
}

/* Makes the trace's calls from @stack, and finds their places among its native frames. */
static void add_calls(struct interpreters *interpreters, struct trace *trace,
		      struct runtime_stack *stack)
{
	const struct runtime *runtime = runtime_of_walker(stack->walker);
	struct native_stack native = { .len = trace->head.nr_user, .end = trace->head.end };
	struct frame_set hidden = {};

	if (!runtime)
		return;
	for (size_t i = 0; i < native.len; i++) {
		uint64_t addr = trace_user_frames(trace)[i];

		native.roles[i] = role_of(runtime->module, trace_mapping(trace, addr), addr);
	}
	if (stack->flags & RUNTIME_BY_RUN) {
		runs_place(stack, &native, runtime->module->run_resumes_within, &hidden);
	} else {
		runs_end_at_coroutine(stack, &native, &hidden);
		if (stack->flags & RUNTIME_BY_CODE)
			place_by_code(&native, stack);
		runs_hide_handlers(stack, &native, &hidden);
	}
	trace->interpreted = interpreted_new(stack, &interpreters->symbols);
	if (trace->interpreted) {
		trace->interpreted->hidden = hidden;
		trace->head.end = native.end;
	}
}

void interpreters_finish(struct interpreters *interpreters, struct trace *trace,
			 struct runtime_stack *stack)
{
	if (stack)
		add_calls(interpreters, trace, stack);
	/* A fork that was walked by its family's table needs its own too, for while it waits. */
	if (stack && interpreters_plan_walk(interpreters, &trace->process->key, NULL))
		return;
	for (size_t i = 0; i < trace->nr_mappings; i++) {
		const struct runtime *runtime = runtime_of_index(mapping_index(trace->mappings[i]));

		if (runtime)
			start_walking(interpreters, trace, trace->mappings[i], runtime->module);
	}
}

void interpreters_process_changed(struct interpreters *interpreters, const struct process *process,
				  enum process_change change)
{
	struct runtime_table *table =
		slots_find(&interpreters->maps->runtime_tables, &process->key);

	if (table && change == PROCESS_ENDED)
		write_table(table, &(struct runtime_table){});
}

void interpreters_sweep(struct interpreters *interpreters)
{
	symbols_sweep(&interpreters->symbols);
}

bool interpreters_plan_walk(const struct interpreters *interpreters, const struct process_key *key,
			    struct remote_walk *walk)
{
	const struct runtime_table *table = slots_find(&interpreters->maps->runtime_tables, key);

	if (table && walk) {
		walk->table = *table;
		walk->seed = *interpreters->maps->symbol_seed;
	}
	return table;
}

struct runtime_stack *interpreters_take_walk(struct interpreters *interpreters,
					     struct remote_walk *walk)
{
	if (remote_walk_give_symbols(walk, &interpreters->symbols))
		__atomic_fetch_add(interpreters->maps->symbol_seed, 1, __ATOMIC_SEQ_CST);
	for (size_t i = 0; i < NR_BPF_COUNTERS; i++)
		if (walk->counters[i])
			__atomic_fetch_add(&interpreters->samples->cpus->counters[i],
					   walk->counters[i], __ATOMIC_RELAXED);
	return TAKE(walk->stack);
}
