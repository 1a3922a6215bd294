/* The interpreted functions that the kernel has sent, by the hash of their contents. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"
#include "bpf/abi/runtime.h"

#define SYMBOLS_GENERATION_BYTES (8 << 20)
#define SYMBOLS_MAX_RETIRED_BYTES (16 << 20)

/* Counted references. */
struct symbol {
	uint64_t id;
	char *name, *file; /* UTF-8; "" if it could not be read */
	struct bytes lines;
	uint32_t first_line, format;
	uint32_t received[NR_SYMBOL_PARTS]; /* bytes */
	uint32_t refs;
	bool is_qualified, is_hidden; /* the second is known once the first is set */
	char *scope;		      /* NULL if it has none, or once the name has been qualified */
};

/* All zeroes is an empty one. It holds two generations, since stacks on their way need the last. */
struct symbols {
	struct map young, old;
	VEC(struct symbol *) retired; /* older still, but traces hold them */
	size_t young_bytes, retired_bytes;
};

/* @size is the record's. True if a new generation began, so that all must be sent again. */
bool symbols_add(struct symbols *symbols, const struct symbol_piece *piece, size_t size);
/* NULL if it is unknown. Borrowed until the next symbols_add(). */
struct symbol *symbols_find(const struct symbols *symbols, uint64_t id);
/* The same with a reference, or NULL if traces hold too many symbols to be given another. */
MUST_CHECK struct symbol *symbols_hold(const struct symbols *symbols, uint64_t id);
/* Frees the retired symbols that are no longer held. */
void symbols_sweep(struct symbols *symbols);
void symbols_fini(struct symbols *symbols);

/* Takes over @name, unless it is NULL, in place of the name and the scope. Call it once. */
void symbol_qualify(struct symbol *symbol, char *name);
void symbol_unref(struct symbol *symbol); /* accepts NULL */
