/* A file's function symbols while they are gathered. Names are borrowed from the file. */
#pragma once

#include "indexer/elf/elf_file.h"
#include "indexer/elf/index_writer.h"

struct elf_symbol {
	const char *name; /* not terminated at name_len if it has a version */
	uint32_t name_len;
	uint32_t file_off, size;
	uint32_t name_at; /* within INDEX_STRINGS, or 0 until it is written */
	bool local;
	bool old_version; /* kept only for programs that were linked long ago */
	bool plt;	  /* a stub that jumps to the function of this name */
	bool from_debug_file;
	bool findable; /* by index_find_function() */
};

struct elf_symbols {
	VEC(struct elf_symbol) all;
	size_t nr_sorted; /* those from the file's own tables come first, by offset */
};

/* Reads .symtab and .dynsym into @symbols, which starts as all zeroes. */
void elf_symbols_read(struct elf_symbols *symbols, const struct elf_file *elf);
/*
 * Adds the .symtab of @debug, a debug file of @elf. These symbols give names and nothing else: no
 * probe is placed on the word of a file that the process does not run.
 */
void elf_symbols_add_debug(struct elf_symbols *symbols, const struct elf_file *elf,
			   const struct elf_file *debug);
/* The file's best symbol that starts at @file_off, or NULL. Adding a symbol moves it. */
struct elf_symbol *elf_symbols_at(const struct elf_symbols *symbols, uint32_t file_off);
/* Where @elf defines the function or variable @name, or 0. Reads its tables through. */
uint64_t elf_symbols_address(const struct elf_file *elf, const char *name);
/* Calls @visit for every function and variable that @elf defines: one pass, for many names. */
typedef void elf_symbols_visitor(void *ctx, const char *name, const Elf64_Sym *symbol);
void elf_symbols_visit(const struct elf_file *elf, elf_symbols_visitor *visit, void *ctx);
/* The number of the dynamic symbol of this name and type, which is copied to @out; or 0. */
uint64_t elf_symbols_find_dynamic(const struct elf_file *elf, const char *name, int type,
				  Elf64_Sym *out);
/* Writes INDEX_STRINGS, INDEX_SYMBOLS and INDEX_EXPORTS. */
void elf_symbols_write(struct elf_symbols *symbols, struct index_writer *writer);

static inline void cleanup_elf_symbols(struct elf_symbols *symbols)
{
	vec_fini(&symbols->all);
}
