/*
 * How the process's allowance of memory (base/memory.h) is shared out among the buffers and caches
 * that have a bound of their own. All of them can be full at once, and a test holds their sum
 * within the allowance. Whatever has no row here asks memory_has_room() instead.
 */
#pragma once

enum memory_run {
	MEMORY_IN_DAEMON = 1,
	MEMORY_IN_ONESHOT = 2,
	MEMORY_IN_BOTH = MEMORY_IN_DAEMON | MEMORY_IN_ONESHOT,
};

/* X(name, the allowance is divided by this, how many of that size there are, in which runs) */
/* clang-format off */
#define MEMORY_SHARES(X) \
	X(SPILLED_RING,     16, 1, BOTH)    /* records moved out of the ring while the loop is busy */ \
	X(HELD_COPIES,       8, 1, BOTH)    /* copied stacks that wait for an index */ \
	X(FIRST_STACKS,     32, 1, BOTH)    /* a window's first stacks, which are never refused */ \
	X(STACK_RESERVE,    32, 1, BOTH)    /* each process's first stacks, when memory is short */ \
	X(SHARED_TOTALS,     8, 1, BOTH)    /* totals of processes that have no room for their own */ \
	X(MAPPINGS,         16, 1, BOTH)    /* beyond each process's usual number */ \
	X(PERF_MAPS,        10, 1, BOTH)    /* names of generated code, from files */ \
	X(CODE_NAMES,       20, 1, BOTH)    /* names of generated code, from runtimes */ \
	X(DICTIONARY,       48, 1, BOTH)    /* frames' names from earlier windows */ \
	X(RUNTIME_SYMBOLS,  32, 3, BOTH)    /* interpreters' names: young, old and retired */ \
	X(DEMANGLED_NAMES,  32, 2, BOTH)    /* before and after demangling */ \
	X(WINDOW_PROFILE,   10, 1, DAEMON)  /* the profile that a window becomes */ \
	X(UNSTORED_WINDOWS, 16, 1, DAEMON)  /* windows that the disk had no room for */ \
	X(UPLOADS,          16, 1, DAEMON)  /* profiles on their way to the server */ \
	X(ONESHOT_PROFILE,   5, 1, ONESHOT) /* the profile of the whole capture */
/* clang-format on */

/* The divisors, for memory_share(). */
enum memory_share {
#define MEMORY_SHARE_DIVISOR(name, divisor, count, runs) SHARE_##name = (divisor),
	MEMORY_SHARES(MEMORY_SHARE_DIVISOR)
#undef MEMORY_SHARE_DIVISOR
};
