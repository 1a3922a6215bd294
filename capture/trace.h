/* A finished stack, with all that is needed to name it later. Counted references. */
#pragma once

#include "base/map.h"
#include "bpf/abi/labels.h"
#include "process/processes.h"

struct trace {
	struct trace_head head; /* of its first sample */
	struct process *process;
	struct interpreted *interpreted; /* or NULL */
	struct generated *generated;	 /* or NULL */
	struct label_record *labels;	 /* the program's own, or NULL */
	bool copied;			 /* user space walked some of it */
	bool is_shared;			 /* by several processes, of which this is the first */
	uint32_t refs;
	/* From this time on, samples with this stack's addresses may be of other code. */
	uint64_t doubt_ns;
	uint16_t frames_beyond_doubt;
	uint16_t nr_mappings;
	struct mapping **mappings; /* those that the user frames lay in */
	uint64_t frames[];	   /* the kernel's, then the user's, each leaf first */
};

/* Ends the stack ahead of the first user frame that was in no mapping. */
MUST_CHECK struct trace *trace_new(const struct trace_head *head, const uint64_t *frames,
				   struct process *process);
/* Its head, as it would be with only the frames nearest to the leaf, or with none. */
struct trace_head trace_coarse_head(const struct trace *trace, bool keep_leaf);
/* A new trace with that head, and without the program's labels. */
MUST_CHECK struct trace *trace_coarsen(const struct trace *trace, bool keep_leaf);
size_t trace_size(const struct trace *trace); /* roughly, in bytes */
struct trace *trace_ref(struct trace *trace); /* returns @trace */
void trace_unref(struct trace *trace);	      /* accepts NULL */
/* Empties a map whose values are references to traces. */
void trace_map_fini(struct map *traces);

static inline const uint64_t *trace_user_frames(const struct trace *trace)
{
	return trace->frames + trace->head.nr_kernel;
}

/* Who is charged for a sample where a budget is shared: each kind of each process is one user. */
static inline uint64_t trace_user_of(const struct trace_head *head)
{
	return (uint64_t)head->process.pid << 8 | head->kind;
}

/* @addr is one of the trace's user frames. */
struct mapping *trace_mapping(const struct trace *trace, uint64_t addr);
/* Equal for traces that a profile would not tell apart. */
uint64_t trace_content_hash(const struct trace *trace);
/* Brings doubt_ns up to date with the process's mappings. */
void trace_check_remaps(struct trace *trace);
