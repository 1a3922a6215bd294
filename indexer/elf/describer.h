/* How the language runtimes, which build on this folder, get their facts into an index. */
#pragma once

struct elf_file;
struct elf_symbols;
struct index_writer;

/* Runs in the sandbox, and writes INDEX_RUNTIME if @elf holds an interpreter. */
typedef void index_describer(const struct elf_file *elf, const struct elf_symbols *symbols,
			     struct index_writer *writer);
