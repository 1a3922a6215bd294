/* Builds the index of an ELF file. The agent calls this only inside the sandbox. */
#pragma once

#include "indexer/elf/describer.h"
#include "objfile/index/index.h"

/*
 * Reads @elf_fd and writes its index to @index_fd, an empty regular file. Both are borrowed.
 * -ENOEXEC if it is not an ELF program or library for this machine. A damaged table costs only
 * what it describes. Raises SIGBUS if the file shrinks meanwhile. It adds a debug file's symbols
 * unless @debug_fd is negative. @describe may be NULL.
 */
MUST_CHECK int indexer_write(int elf_fd, int debug_fd, index_describer *describe, int index_fd,
			     struct error *err);
/* The same, in memory and with no sandbox: for tests and benchmarks. */
MUST_CHECK int indexer_build(int elf_fd, struct index **out, struct error *err);

/* Writes the index of a .NET assembly, from a portable PDB or an assembly that has one inside. */
MUST_CHECK int indexer_write_pdb(int pdb_fd, int index_fd, struct error *err);

/* Descriptors are borrowed, and the first two may be -1. */
struct indexer_dwarf {
	int debug_fd;	/* has the DWARF, if the file itself does not */
	int shared_fd;	/* what dwz moved out of that */
	int scratch_fd; /* an empty file, for compressed sections to be inflated into */
	uint64_t scratch_bytes;
	bool with_symbols; /* of the debug file */
};

/* Writes the second index of @elf_fd, for index_attach_lines(). */
MUST_CHECK int indexer_write_lines(int elf_fd, const struct indexer_dwarf *dwarf, int index_fd,
				   struct error *err);
/* The same for the code that @elf lists. With a negative @dwarf_fd, it writes only symbols. */
MUST_CHECK int indexer_write_lines_of(const struct elf_file *elf, int dwarf_fd,
				      const struct indexer_dwarf *dwarf, int index_fd,
				      struct error *err);
/* Writes an index that knows nothing. */
MUST_CHECK int indexer_write_empty(int index_fd, struct error *err);
