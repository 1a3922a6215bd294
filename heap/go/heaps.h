/* The Go processes whose heap records we follow, and when each is read. Nothing here blocks. */
#pragma once

#include "heap/heap.h"

struct go_heaps;

/* Borrows @options. */
MUST_CHECK struct go_heaps *go_heaps_new(const struct heap_options *options);
void go_heaps_free(struct go_heaps *heaps); /* accepts NULL; does not wait */

/* Follows @process if @mapping is indexed and holds Go's runtime. Returns whether it does. */
bool go_heaps_add(struct go_heaps *heaps, struct process *process, struct mapping *mapping);
/* Follows every process that @window shows running Go code. */
void go_heaps_add_sampled(struct go_heaps *heaps, const struct window *window);
/* For a process that lives on, but is no longer ours to profile. */
void go_heaps_drop(struct go_heaps *heaps, const struct process *process);

/* Starts the readings that are due, and returns when the next is. */
uint64_t go_heaps_run(struct go_heaps *heaps, uint64_t now_ns);
/* True once every process has had its first reading. */
bool go_heaps_settled(const struct go_heaps *heaps);

/* Call it just before a window closes: each process is read for it. */
void go_heaps_close_window(struct go_heaps *heaps);
bool go_heaps_is_reading_for(const struct go_heaps *heaps, const struct window *window);
/* Adds the rows. Where a reading is still out, the one before it serves. */
void go_heaps_finish_window(struct go_heaps *heaps, struct window *window);
