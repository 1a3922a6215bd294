/*
 * Balancing each target's heap profile against the kernel's count of its anonymous memory. Where
 * the profile explains less than half of the growth, or uprobes had to give up, the user is told,
 * and gets the stacks of that process's page faults.
 *
 * A capture that is merged into one profile cannot take back an earlier window. So there the page
 * faults, and the allocations that uprobes saw, are held until the process's verdict is final.
 */
#pragma once

#include "heap/heap.h"

struct books;

/* Borrows @options. */
MUST_CHECK struct books *books_new(const struct heap_options *options);
void books_free(struct books *books); /* accepts NULL */

/* Follows the growth of @process from now on or, with @from_birth, from nothing. */
void books_open(struct books *books, struct process *process, bool from_birth);
/* Stops following it. With @forget, nothing is said of it either. */
void books_close(struct books *books, const struct process *process, bool forget);
/*
 * @remedy is what would show more of its heap. With @is_blind, its page faults are wanted anyway.
 */
void books_note(struct books *books, const struct process *process, const char *remedy,
		bool is_blind);

/* Returns when it is next due. */
uint64_t books_run(struct books *books, uint64_t now_ns);
/* Starts reading every size, as a window closes. */
void books_read(struct books *books);
bool books_is_reading(const struct books *books);
/* Takes out of @window what must not be shown, or not yet, and adds what was held. */
void books_finish_window(struct books *books, struct window *window, bool is_last);
const struct heap_unexplained *books_unexplained(const struct books *books);
