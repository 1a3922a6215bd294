/* How a worker comes by an index: from the cache, or from a parser whose turn it has waited for. */
#pragma once

#include "indexer/sandbox/sandbox.h"
#include "objfile/helper/index_worker.h"

/* Each lets one worker through at a time. */
enum worker_queue {
	QUEUE_SMALL_FILES,
	QUEUE_LARGE_FILES,
	QUEUE_SMALL_DWARF,
	QUEUE_LARGE_DWARF,
	QUEUE_DOWNLOADS,
	NR_WORKER_QUEUES,
};

struct worker {
	const struct index_worker_setup *setup;
	const struct index_request *request;
	_Atomic uint64_t *deadline_ns;
	struct index_reply reply;
	int elf_fd;
	struct stat st;
};

struct index_plan {
	struct file_identity key;
	enum worker_queue queue;
	struct sandbox_job job; /* but for its in_fd and out_fd */
};

/* A descriptor of the verified index. -EALREADY if the parser failed on it not long ago. */
MUST_CHECK int index_build(struct worker *worker, const struct index_plan *plan, struct error *err);
/* The same with no look at the cache or at other workers, and a failure is not remembered. */
MUST_CHECK int index_build_anew(struct worker *worker, const struct index_plan *plan,
				struct error *err);

/* Waits for a turn that will take at most @limit_ms. */
void index_build_enter(const struct worker *worker, enum worker_queue queue, uint32_t limit_ms);
/* Gives up every turn that @worker has. Suits sandbox_job.stalled. */
void index_build_leave(void *worker);

/* Remembers for an hour that @key failed with @code, unless the cause is one that passes. */
void index_build_note_failure(const struct worker *worker, struct file_identity key, int code);
/* -EALREADY if it is remembered. */
MUST_CHECK int index_build_check_past(const struct worker *worker, struct file_identity key,
				      struct error *err);
