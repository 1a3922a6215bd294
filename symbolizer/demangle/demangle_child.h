/* The sandboxed process that demangles names, one batch at a time. */
#pragma once

#include "base/cleanup.h"
#include "base/vec.h"
#include "indexer/sandbox/sandbox.h"
#include "symbolizer/demangle/demangle.h"

#define DEMANGLE_CHILD_MAX_NAMES 2048

struct demangle_child;

/* A program that demangles calls this first in main(). In the child, it never returns. */
void demangle_child_run_if_asked(char **argv);
MUST_CHECK int demangle_child_new(enum demangle_style style, uint64_t memory_bytes,
				  struct demangle_child **out, struct error *err);
void demangle_child_free(struct demangle_child *child); /* accepts NULL */
DEFINE_AUTO(demangle_child)

/*
 * Appends to @results a string for each of those in @names, empty where it has no other form. On
 * failure the child is of no more use, and @results has those that it got through: -ETIME after
 * @limit_ms, and -ECANCELED for a crash.
 */
MUST_CHECK int demangle_child_ask(struct demangle_child *child, const struct bytes *names,
				  uint32_t limit_ms, struct bytes *results, struct error *err);
/* Fails in the same way unless the child answers an empty batch. */
MUST_CHECK int demangle_child_check(struct demangle_child *child, uint32_t limit_ms,
				    struct error *err);
