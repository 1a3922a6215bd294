/*
 * Names for generated code. A sampled process that has such code gets its files opened at once,
 * read for each window that needs them, and read once more and closed when it ends. All of that
 * happens on threads of this module's own, so that a stuck one holds up nothing else.
 */
#pragma once

#include "base/cleanup.h"
#include "process/processes.h"
#include "runtimes/perfmap/jit_table.h"

struct jit;

MUST_CHECK int jit_new(struct jit **out, struct error *err);
void jit_free(struct jit *jit); /* accepts NULL; does not wait */
DEFINE_AUTO(jit)

/* Whether code in @mapping may have been generated. */
bool jit_may_name(const struct mapping *mapping);
/* Call it when @process is first sampled, and whenever its mappings change. */
void jit_notice(struct jit *jit, struct process *process);

/* jit_run() is due when this is readable, and by jit_due_ns() in any case. */
int jit_fd(const struct jit *jit);
uint64_t jit_due_ns(const struct jit *jit);
void jit_run(struct jit *jit, bool readable, uint64_t now_ns);

/* Has the files of @process read, unless that was last asked for after @since_ns. */
void jit_update(struct jit *jit, struct process *process, uint64_t since_ns);
/* Whether a read that jit_update() wanted after @since_ns is under way. */
bool jit_is_updating(const struct jit *jit, uint64_t since_ns);
/*
 * NULL if the code at @addr had no one name all through @times. It lives until the next call but
 * this.
 */
const char *jit_name(const struct process *process, uint64_t addr, struct jit_times times);
