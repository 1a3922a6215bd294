/*
 * Builds the part of an index that says where code came from: its function, the calls that were
 * inlined there, and the file and line. It streams to the writer, so it holds little more than
 * what was added since the last flush. All positions are file offsets.
 */
#pragma once

#include "base/cleanup.h"
#include "indexer/elf/index_writer.h"

struct source_table;

/* A function, or one inlined call. Its strings come from source_table_string(). */
struct source_scope {
	uint32_t parent; /* the scope that made the call; 0 for a function of its own */
	uint32_t name;
	uint32_t call_file, call_line; /* where in @parent the call is */
	uint32_t start_line;	       /* where the function is declared */
};

/* Begins INDEX_SOURCE. Nothing else may use @writer until source_table_finish(). */
MUST_CHECK struct source_table *source_table_new(struct index_writer *writer);
void source_table_free(struct source_table *table); /* accepts NULL */
DEFINE_AUTO(source_table)

/* The id of a copy of @text; 0 for NULL or "". Ids of strings and scopes outlive a flush. */
uint32_t source_table_string(struct source_table *table, const char *text);
/* The id of a new scope. */
uint32_t source_table_scope(struct source_table *table, struct source_scope scope);
/* Gives code to @scope, in any order. Where ranges overlap, the scope that was made last wins. */
void source_table_cover(struct source_table *table, uint32_t scope, uint32_t file_off,
			uint32_t size);
/* The place of some code within its innermost scope, in any order. The first for a byte wins. */
void source_table_line(struct source_table *table, uint32_t file_off, uint32_t size, uint32_t file,
		       uint32_t line);
/*
 * Writes out the ranges and lines so far. Call it after each function or unit: all that is known
 * of one byte of code must come between the same two flushes.
 */
void source_table_flush(struct source_table *table);
/* Forgets them instead. */
void source_table_discard(struct source_table *table);
/* Flushes, and writes INDEX_SOURCE_BLOCKS. */
void source_table_finish(struct source_table *table);
