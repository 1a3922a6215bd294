/* Finding a function by its name, and the fields that it reads. */
#pragma once

#include "bpf/abi/runtime.h"
#include "indexer/code/references.h"
#include "indexer/elf/elf_symbols.h"
#include "objfile/index/index.h"

/* Where the function @name is in the file. Its size is 0 if the file does not define it. */
struct index_code accessor_code(const struct elf_symbols *symbols, const char *name);
/*
 * For compiled code that is entered from @callers, or if the first has no size, from any code near
 * it.
 */
struct compiled_code accessor_compiled_code(const struct elf_file *elf,
					    const struct index_code callers[2], uint32_t slots);
/* The references of the function @name, which are none if the file does not define it. */
void accessor_read(const struct elf_file *elf, const struct elf_symbols *symbols, const char *name,
		   struct references *out);
/*
 * Lists the offsets, of at least @least, of the fields that a function uses.
 * Those of the structure at @variable count too, unless that is 0. Returns how many
 * there are, up to @max.
 */
size_t accessor_fields(const struct references *references, uint64_t variable, uint16_t least,
		       uint16_t *out, size_t max);
