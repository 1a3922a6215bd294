/*
 * Rows for code that has no unwind table, inferred from its instructions.
 * See docs/internals/architecture.md.
 */
#pragma once

#include "indexer/elf/elf_symbols.h"
#include "indexer/rows/row_table.h"

/* Other files wait while one is parsed. This takes in musl, and leaves out V8's builtins. */
#define INFERENCE_MAX_SPAN (512u << 10)

/* Fills the gaps of up to @max_span bytes that the other layers have left, so it comes last. */
void inference_add_rows(const struct elf_file *elf, const struct elf_symbols *symbols,
			uint32_t max_span, struct row_table *table);
