#include "capture/trace.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "runtimes/generated.h"
#include "runtimes/interpreted.h"

/* An allocation or a wait ends in the same few functions, whoever asked for it. */
#define COARSE_FRAMES 4

static struct mapping *containing(struct mapping *const *mappings, size_t count, uint64_t addr)
{
	struct mapping *found = NULL;

	/* Where one was laid over part of another, the later one counts. */
	for (size_t i = 0; i < count; i++)
		if (mapping_contains(mappings[i], addr) &&
		    (!found || mappings[i]->info.mapped_ns > found->info.mapped_ns))
			found = mappings[i];
	return found;
}

struct trace *trace_new(const struct trace_head *head, const uint64_t *frames,
			struct process *process)
{
	struct mapping *mappings[MAX_USER_FRAMES];
	const struct span *span = NULL;
	uint16_t nr_user = 0, nr_mappings = 0;

	for (; nr_user < head->nr_user; nr_user++) {
		uint64_t addr = frames[head->nr_kernel + nr_user];

		if (span && addr >= span->node.start && addr < span->node.end)
			continue;
		span = space_find(process->space, addr, head->time_ns);
		if (!span)
			break;
		if (containing(mappings, nr_mappings, addr) != span->mapping)
			mappings[nr_mappings++] = mapping_ref(span->mapping);
	}

	size_t nr_frames = (size_t)head->nr_kernel + nr_user;
	struct trace *trace =
		xmalloc(sizeof(*trace) + (nr_frames + nr_mappings) * sizeof(uint64_t));

	*trace = (struct trace){ .head = *head,
				 .process = process_ref(process),
				 .refs = 1,
				 .doubt_ns = SPAN_LIVE,
				 .nr_mappings = nr_mappings,
				 .mappings = (struct mapping **)(trace->frames + nr_frames) };
	if (nr_user < head->nr_user)
		trace->head.end = STACK_STUCK;
	trace->head.nr_user = trace->frames_beyond_doubt = nr_user;
	memcpy(trace->frames, frames, nr_frames * sizeof(uint64_t));
	for (size_t i = 0; i < nr_mappings; i++)
		trace->mappings[i] = mappings[i];
	return trace;
}

struct trace_head trace_coarse_head(const struct trace *trace, bool keep_leaf)
{
	struct trace_head head = trace->head;
	bool in_kernel = head.kind == SAMPLE_CPU && head.nr_kernel;
	uint16_t nr_user = head.kind == SAMPLE_CPU ? !in_kernel : COARSE_FRAMES;

	head.end = STACK_COARSENED;
	head.waker = 0;
	head.nr_kernel = keep_leaf && in_kernel;
	head.nr_user = keep_leaf ? MIN(nr_user, head.nr_user) : 0;
	return head;
}

struct trace *trace_coarsen(const struct trace *trace, bool keep_leaf)
{
	struct trace_head head = trace_coarse_head(trace, keep_leaf);
	struct trace *coarse = trace_new(
		&head, head.nr_kernel ? trace->frames : trace_user_frames(trace), trace->process);

	coarse->copied = trace->copied;
	coarse->generated = generated_below(trace->generated, coarse->head.nr_user);
	return coarse;
}

size_t trace_size(const struct trace *trace)
{
	return sizeof(*trace) +
	       ((size_t)trace->head.nr_kernel + trace->head.nr_user + trace->nr_mappings) *
		       sizeof(uint64_t) +
	       (trace->interpreted ?
			trace->interpreted->nr_calls * sizeof(struct interpreted_call) :
			0) +
	       (trace->generated ? trace->generated->len * sizeof(struct generated_name) : 0) +
	       (trace->labels ? label_record_size(trace->labels) : 0);
}

struct trace *trace_ref(struct trace *trace)
{
	trace->refs++;
	return trace;
}

void trace_unref(struct trace *trace)
{
	if (!trace || --trace->refs)
		return;
	for (size_t i = 0; i < trace->nr_mappings; i++)
		mapping_unref(trace->mappings[i]);
	process_unref(trace->process);
	interpreted_free(trace->interpreted);
	generated_free(trace->generated);
	free(trace->labels);
	free(trace);
}

void trace_map_fini(struct map *traces)
{
	map_for_each(slot, traces)
		trace_unref(slot->ptr);
	map_fini(traces);
}

struct mapping *trace_mapping(const struct trace *trace, uint64_t addr)
{
	return containing(trace->mappings, trace->nr_mappings, addr);
}

uint64_t trace_content_hash(const struct trace *trace)
{
	const struct trace_head *head = &trace->head;
	size_t words = (size_t)head->nr_kernel + head->nr_user + trace->nr_mappings;
	uint64_t hash = hash_combine((uintptr_t)trace->process,
				     (uint64_t)head->phase << 16 | head->kind << 8 | head->end);

	hash = hash_combine(
		hash, (head->flags & (TRACE_WAIT_MASK | TRACE_OUTSIDER | TRACE_KERNEL_OUTSIDER))
				      << 1 |
			      trace->copied);
	hash = hash_combine(hash, (uint64_t)head->waker << 32 | head->signal);
	hash = hash_bytes(head->comm, NAME_SIZE, hash_combine(hash, head->cgroup));
	hash = hash_bytes(head->thread_name, NAME_SIZE, hash);
	hash = generated_hash(trace->generated, interpreted_hash(trace->interpreted, hash));
	if (trace->labels)
		hash = hash_bytes(trace->labels->trace_id,
				  label_record_size(trace->labels) -
					  offsetof(struct label_record, trace_id),
				  hash);
	return hash_bytes(trace->frames, words * sizeof(uint64_t), hash);
}

void trace_check_remaps(struct trace *trace)
{
	const struct space *space = trace->process->space;

	if (space->remapped_ns <= trace->head.time_ns)
		return;
	for (uint16_t i = 0; i < trace->head.nr_user; i++) {
		uint64_t at =
			space_remapped_at(space, trace_user_frames(trace)[i], trace->head.time_ns);

		if (at != SPAN_LIVE) {
			trace->doubt_ns = MIN(trace->doubt_ns, at);
			trace->frames_beyond_doubt = MIN(trace->frames_beyond_doubt, i);
		}
	}
}
