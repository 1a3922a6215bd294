/* How an allocator's function takes its arguments. Uprobes and the library both go by this. */
#pragma once

enum heap_call {
	HEAP_IGNORED,
	HEAP_MALLOC,	     /* (size) */
	HEAP_SIZE_FIRST,     /* (size, ...), and may call malloc */
	HEAP_NEW,	     /* likewise, and may throw */
	HEAP_CALLOC,	     /* (count, size, ...) */
	HEAP_REALLOC,	     /* (old, size, ...) */
	HEAP_REALLOCARRAY,   /* (old, count, size, ...) */
	HEAP_MEMALIGN,	     /* (alignment, size) */
	HEAP_POSIX_MEMALIGN, /* (out, alignment, size) */
	HEAP_FREE,	     /* (old, ...) */
	HEAP_FREE_SECOND,    /* (anything, old, ...) */
	/* HotSpot calls these when a thread's buffer is full. It frees without a call. */
	HEAP_JAVA_BUFFER, /* (class, object, the new buffer's size, size) */
	HEAP_JAVA_LARGE,  /* (class, object, size), for an object that goes into no buffer */

	/* The rest say what else a probe can be on. */
	HEAP_RETURN_PROBE, /* the kernel's, on any of those */
	HEAP_RETURN_SITE,  /* a plain probe on a return instruction */
	HEAP_LIBRARY,	   /* the sampling library's event site */
};

/*
 * A block must never be seen to be allocated while its release could be missed. So hooks and
 * probes go on in this order.
 */
enum heap_stage {
	HEAP_RELEASES,
	HEAP_RESIZES,
	HEAP_ALLOCATES,
	NR_HEAP_STAGES,
};

static inline int heap_call_is_java(enum heap_call call)
{
	return call == HEAP_JAVA_BUFFER || call == HEAP_JAVA_LARGE;
}

static inline enum heap_stage heap_stage_of(enum heap_call call)
{
	if (call == HEAP_FREE || call == HEAP_FREE_SECOND)
		return HEAP_RELEASES;
	return call == HEAP_REALLOC || call == HEAP_REALLOCARRAY ? HEAP_RESIZES : HEAP_ALLOCATES;
}
