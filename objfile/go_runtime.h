/* Where a Go program keeps its heap profile, found from the code of the functions that use it. */
#pragma once

#include "objfile/go_pclntab.h"
#include "objfile/index_writer.h"

/* Writes INDEX_GO_RUNTIME if @elf has Go's runtime. @go is NULL if its table cannot be read. */
void go_runtime_write(const struct elf_file *elf, const struct go_pclntab *go,
		      struct index_writer *writer);
