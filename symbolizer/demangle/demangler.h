/*
 * Demangles untrusted names in batches, in a sandboxed child, and remembers the results. A name
 * that crashes or hangs the child stays as it is, and is not tried again while it is remembered.
 */
#pragma once

#include "base/interner.h"
#include "symbolizer/demangle/demangle.h"

/* Set the first three, and leave the rest as zeroes. */
struct demangler {
	enum demangle_style style;
	uint64_t child_bytes; /* the most memory for the child, or 0 for all that it can need */
	bool keeps_child;     /* between runs; otherwise each run with new names starts one */
	struct interner names;
	VEC(const char *) results; /* by id in `names`, of those tried so far; NULL for a failure */
	struct arena arena;
	struct demangle_child *child;
};

/*
 * Adds @name to the next batch, unless it is known or not mangled. True if it is yet to be tried.
 */
bool demangler_want(struct demangler *demangler, const char *name);
/* Works through the batch for about @budget_ms at most. What is left stays for the next call. */
void demangler_run(struct demangler *demangler, uint32_t budget_ms);
/* The readable form of @name, or @name itself. It lives until demangler_trim(). */
const char *demangler_get(const struct demangler *demangler, const char *name);
/* Forgets everything if too much is remembered. */
void demangler_trim(struct demangler *demangler);
void demangler_fini(struct demangler *demangler);

static inline void cleanup_demangler(struct demangler *demangler)
{
	demangler_fini(demangler);
}
