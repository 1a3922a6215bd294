/* Recognises HotSpot in an ELF file, by the tables in which it describes its own structures. */
#pragma once

#include "indexer/elf/elf_symbols.h"
#include "objfile/index/index.h"

enum hotspot_variable {
	/* The VM exports these. */
	HOTSPOT_STRUCTS,
	HOTSPOT_STRUCT_STRIDE,
	HOTSPOT_STRUCT_TYPE,
	HOTSPOT_STRUCT_FIELD,
	HOTSPOT_STRUCT_IS_STATIC,
	HOTSPOT_STRUCT_OFFSET,
	HOTSPOT_STRUCT_ADDRESS,
	HOTSPOT_TYPES,
	HOTSPOT_TYPE_STRIDE,
	HOTSPOT_TYPE_NAME,
	HOTSPOT_TYPE_SIZE,
	/* Only its full symbol table has these, which virtual threads need. */
	HOTSPOT_RETURN_BARRIER,
	HOTSPOT_ENTER_RETURN,
	HOTSPOT_CONTINUATION_TAIL,
	HOTSPOT_CHUNK_PARENT,
	HOTSPOT_CHUNK_SP,
	HOTSPOT_CHUNK_BOTTOM,
	HOTSPOT_CHUNK_FRAMES,
	HOTSPOT_COMPRESSES_OOPS,
	HOTSPOT_Z_LOAD_SHIFT,
	NR_HOTSPOT_VARIABLES,
};

/* What the index keeps: each variable's address, counted from the code at code_off; or 0. */
struct hotspot_file {
	int32_t variables[NR_HOTSPOT_VARIABLES];
};

_Static_assert(sizeof(struct hotspot_file) <= sizeof(((struct index_runtime *)0)->facts),
	       "too big");

bool hotspot_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		      struct index_runtime *out);
