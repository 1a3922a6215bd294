/* Builds the index of an ELF file. The agent calls this only inside the sandbox. */
#pragma once

#include "objfile/index.h"

/*
 * Reads @elf_fd and writes its index to @index_fd, an empty regular file. Both are borrowed.
 * -ENOEXEC if it is not an ELF program or library for this machine. A damaged table costs only
 * what it describes. Raises SIGBUS if the file shrinks meanwhile.
 */
MUST_CHECK int indexer_write(int elf_fd, int index_fd, struct error *err);
/* The same, in memory and with no sandbox: for tests and benchmarks. */
MUST_CHECK int indexer_build(int elf_fd, struct index **out, struct error *err);
