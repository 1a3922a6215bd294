/* The names that one file gives to generated code, over time. All zeroes is an empty table. */
#pragma once

#include "base/vec.h"

#define JIT_MAX_NAME 1024	     /* longer names are cut */
#define JIT_MAX_CODE_SIZE (1u << 30) /* larger entries are ignored */

struct jit_entry {
	uint64_t start;
	uint64_t time_ns, known_ns; /* the code was made between these times */
	uint64_t reach;		    /* the highest end of this entry and those sorted ahead of it */
	uint32_t size;
	uint32_t name; /* within `names`, so it also tells the order of arrival */
};

struct jit_table {
	VEC(struct jit_entry) entries;
	size_t nr_sorted;
	struct bytes names;
	/* A perf map gives no times. Its new entries were written between these two. */
	uint64_t last_read_ns, reading_ns;
};

/* When a stack was sampled, from its first sample to its last. */
struct jit_times {
	uint64_t first_ns, last_ns;
};

void jit_table_add(struct jit_table *table, uint64_t start, uint64_t size, uint64_t time_ns,
		   const char *name, size_t name_len);
/* Gives the code at @to the name of that which started at @from. */
void jit_table_move(struct jit_table *table, uint64_t from, uint64_t to, uint64_t size,
		    uint64_t time_ns);
/* Makes the new entries visible to jit_table_find(). */
void jit_table_sort(struct jit_table *table);
/* The name that @addr had all through @times, or NULL. It lives until the table changes. */
const char *jit_table_find(const struct jit_table *table, uint64_t addr, struct jit_times times);
size_t jit_table_bytes(const struct jit_table *table);
/* Drops the oldest entries until at most @max_bytes are in use. Returns whether it had to. */
bool jit_table_shrink(struct jit_table *table, size_t max_bytes);
void jit_table_fini(struct jit_table *table);

static inline void cleanup_jit_table(struct jit_table *table)
{
	jit_table_fini(table);
}
