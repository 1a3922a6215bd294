/* A perf map or a jitdump file, read as it grows. Reading can block. */
#pragma once

#include "runtimes/perfmap/jitdump.h"

struct jit_file {
	int fd; /* or -1 */
	bool is_dump;
	struct jit_table table;

	uint64_t offset;
	/* Of the bytes that were read last, to notice a file that was written anew. */
	uint64_t tail_offset, tail_len, tail_hash;
	struct jitdump dump;
	bool in_long_line;
	bool behind;	 /* newer entries are unread, so the table's names may be wrong */
	bool overflowed; /* old entries have been dropped */
};

/* Reads what is new, until about @deadline_ns, and keeps the table within @max_bytes. */
void jit_file_read(struct jit_file *file, size_t max_bytes, uint64_t deadline_ns);
/* Drops the oldest names until the table is within @max_bytes. */
void jit_file_shrink(struct jit_file *file, size_t max_bytes);
/* As jit_table_find(). */
const char *jit_file_find(const struct jit_file *file, uint64_t addr, struct jit_times times);
void jit_file_fini(struct jit_file *file);
