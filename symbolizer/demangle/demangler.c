#include "symbolizer/demangle/demangler.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/reader.h"
#include "base/units.h"
#include "symbolizer/demangle/demangle_child.h"

#define KEPT_BYTES (4 * MIB)
#define MAX_BYTES (32 * MIB) /* for the names of one window, and again for their results */
#define MAX_CHILD_BYTES (64 * MIB)
#define RUNS_IN_BUDGET 4
#define START_LIMIT_MS 3000

static void drop_child(struct demangler *demangler)
{
	demangle_child_free(TAKE(demangler->child));
}

/* A child that was killed or stopped while it was idle must not cost a name its turn. */
static int ready_child(struct demangler *demangler, uint32_t limit_ms, struct error *err)
{
	uint64_t bytes = MIN(demangler->child_bytes ?: MAX_CHILD_BYTES, MAX_CHILD_BYTES);

	if (demangler->child && demangle_child_check(demangler->child, limit_ms, err) == 0)
		return 0;
	drop_child(demangler);
	if (demangle_child_new(demangler->style, bytes, &demangler->child, err) == 0 &&
	    demangle_child_check(demangler->child, START_LIMIT_MS, err) == 0)
		return 0;
	drop_child(demangler);
	return error_code(err);
}

bool demangler_want(struct demangler *demangler, const char *name)
{
	if (demangler->style == DEMANGLE_NONE || !demangle_applies(name))
		return false;

	uint32_t id = UINT32_MAX;

	if (!interner_find(&demangler->names, name, strlen(name), &id) &&
	    demangler->names.arena.total < memory_share(MAX_BYTES, SHARE_DEMANGLED_NAMES))
		id = interner_add_str(&demangler->names, name);
	return id >= demangler->results.len;
}

static void take_results(struct demangler *demangler, size_t end, const struct bytes *output)
{
	struct reader r = reader_of(output->items, output->len);

	for (const char *text; demangler->results.len < end && (text = reader_str(&r));) {
		bool keep = text[0] &&
			    demangler->arena.total < memory_share(MAX_BYTES, SHARE_DEMANGLED_NAMES);
		const char *copy = keep ? arena_dup(&demangler->arena, text, strlen(text)) : NULL;

		vec_push(&demangler->results, copy);
	}
}

static int run_batch(struct demangler *demangler, uint32_t limit_ms, struct error *err)
{
	AUTO(bytes) struct bytes batch = {};
	AUTO(bytes) struct bytes output = {};
	size_t first = demangler->results.len;
	size_t end = MIN(first + DEMANGLE_CHILD_MAX_NAMES, interner_count(&demangler->names));

	if (ready_child(demangler, limit_ms, err) < 0)
		return error_code(err);
	for (uint32_t id = (uint32_t)first; id < end; id++)
		vec_append(&batch, interner_get(&demangler->names, id),
			   interner_len(&demangler->names, id) + 1);

	int code = demangle_child_ask(demangler->child, &batch, limit_ms, &output, err);

	if (code < 0)
		drop_child(demangler);
	take_results(demangler, end, &output);
	if (demangler->results.len == end)
		return 0;
	if (code != -ETIME && code != -ECANCELED)
		return code < 0 ? code : error_msg(err, -EIO, "results are missing");
	/* On a busy host any name can be the one that runs out of time, so it gets a whole turn. */
	if (code == -ECANCELED || demangler->results.len == first) {
		log_warn("demangle %.80s: %s",
			 (const char *)interner_get(&demangler->names, demangler->results.len),
			 err->text);
		vec_push(&demangler->results, NULL);
	}
	return 0;
}

void demangler_run(struct demangler *demangler, uint32_t budget_ms)
{
	uint64_t deadline_ns = clock_mono_ns() + budget_ms * NS_PER_MS;
	struct error err;

	while (demangler->results.len < interner_count(&demangler->names) &&
	       clock_mono_ns() < deadline_ns) {
		if (run_batch(demangler, budget_ms / RUNS_IN_BUDGET, &err) < 0) {
			log_warn("demangle names: %s", err.text);
			break;
		}
	}
	if (!demangler->keeps_child)
		drop_child(demangler);
}

const char *demangler_get(const struct demangler *demangler, const char *name)
{
	uint32_t id;

	if (!demangle_applies(name) || !interner_find(&demangler->names, name, strlen(name), &id) ||
	    id >= demangler->results.len)
		return name;
	return demangler->results.items[id] ?: name;
}

static void forget_names(struct demangler *demangler)
{
	interner_fini(&demangler->names);
	vec_fini(&demangler->results);
	arena_fini(&demangler->arena);
}

void demangler_trim(struct demangler *demangler)
{
	if (demangler->names.arena.total + demangler->arena.total > KEPT_BYTES ||
	    !memory_has_room(MEMORY_FOR_CACHES, 0))
		forget_names(demangler);
}

void demangler_fini(struct demangler *demangler)
{
	drop_child(demangler);
	forget_names(demangler);
}
