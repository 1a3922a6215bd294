/*
 * Turns the kernel's records into traces. It finishes the walk of copied stacks, holding them while
 * an index is on its way, and gives the kernel what it lacked so that the next one needs no copy.
 */
#pragma once

#include "capture/bpf/interpreters.h"
#include "capture/bpf/pool.h"
#include "capture/bpf/tables.h"
#include "capture/sideband.h"
#include "capture/window.h"
#include "runtimes/instance.h"

struct finisher_options {
	struct processes *processes;
	const struct sideband *sideband;
	struct tables *tables; /* NULL to give the kernel nothing */
	struct pool *pool;
	struct instances *instances;
	struct interpreters *interpreters; /* NULL without BPF */
	const struct walk_maps *maps;	   /* NULL to read no program's labels */
	uint32_t nr_scratch;
	size_t max_held_bytes; /* past this, the process that holds most has its oldest cut short */
	/* Called between held samples, as thousands can end at once while new ones arrive. */
	void (*make_room)(void *ctx);
	void *ctx;
};

struct finisher;

MUST_CHECK struct finisher *finisher_new(const struct finisher_options *options);
void finisher_free(struct finisher *finisher); /* accepts NULL */

void finisher_take_page(struct finisher *finisher, const struct page_record *page);
void finisher_take_code(struct finisher *finisher, const struct code_stack *stack);
void finisher_take_labels(struct finisher *finisher, const struct label_record *labels);
/* The process events must be up to date as of the sample. @window must outlive its samples. */
void finisher_take_trace(struct finisher *finisher, struct window *window,
			 const struct trace_head *head, size_t size);
/*
 * The same for a sample with no user frames yet. If it ends in STACK_COPIED, @stack starts at the
 * cursor's stack pointer. Takes over @stack's bytes, and @calls, which may be NULL.
 */
void finisher_take_copy(struct finisher *finisher, struct window *window,
			const struct trace_head *head, const uint64_t *kernel_frames,
			const struct cursor *cursor, struct bytes *stack,
			struct runtime_stack *calls);
/* Whether the process of a sample that is yet to be copied may be read. */
enum admission finisher_admit(struct finisher *finisher, const struct trace_head *head);
/* Tries the held samples again, and cuts short those that have waited too long. */
void finisher_retry(struct finisher *finisher, struct give_up give_up);
/* Cuts short the held samples of @window. */
void finisher_flush(struct finisher *finisher, const struct window *window);
