#include "runtimes/naming.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#define MAX_BATCH_BYTES (4 << 20) /* of names; ten thousand usual ones */

static bool is_current(const struct naming *it, const struct jit_module *module, void *state,
		       struct target_reader *r)
{
	r->failed = false;
	return module->is_current(state, r, &it->frame, it->pc) && !r->failed;
}

static void read_name(struct naming *it, const struct jit_module *module, void *state,
		      struct assemblies *assemblies, struct target_reader *r)
{
	struct jit_lines lines = { .assemblies = assemblies };

	it->verdict = is_current(it, module, state, r) ?
			      module->name(state, r, &it->frame, it->pc, &lines) :
			      JIT_GONE;
	if (r->failed || (it->verdict == JIT_NAMED && !lines.len))
		it->verdict = JIT_GONE;
	if (it->verdict == JIT_NAMED) {
		struct index_frame outermost = lines.items[lines.len - 1];

		outermost.line = 0;
		it->place = lines.place;
		it->name = code_name_new(lines.items, lines.len);
		it->function = code_name_new(&outermost, 1);
	}
	arena_fini(&lines.arena);
}

static bool reads_the_same(const struct naming *first, const struct jit_module *module, void *state,
			   struct assemblies *assemblies, struct target_reader *r)
{
	struct naming again = { first->frame, first->pc, first->thread };

	read_name(&again, module, state, assemblies, r);

	AUTO(free) struct code_name *name = again.name;

	free(again.function);
	return name && name->id == first->name->id;
}

void naming_run(struct naming *batch, size_t count, const struct jit_module *module, void *state,
		struct assemblies *assemblies, struct target_reader *r)
{
	size_t bytes = 0;

	for (struct naming *it = batch; it < batch + count; it++) {
		it->verdict = JIT_GONE;
		if (bytes < MAX_BATCH_BYTES)
			read_name(it, module, state, assemblies, r);
		bytes += it->name ? it->name->size + it->function->size : 0;
	}
	target_reader_forget(r);
	for (struct naming *it = batch; it < batch + count; it++) {
		if (it->verdict == JIT_GONE ||
		    (it->name && module->names_move ?
			     reads_the_same(it, module, state, assemblies, r) :
			     is_current(it, module, state, r)))
			continue;
		it->verdict = JIT_GONE;
		free(TAKE(it->name));
		free(TAKE(it->function));
	}
}
