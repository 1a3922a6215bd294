/* Where a Go program keeps its heap profile and labels, found from the code that uses them. */
#pragma once

#include "indexer/elf/index_writer.h"
#include "objfile/index/index.h"
#include "runtimes/go/indexer/pclntab.h"

/* Writes INDEX_GO_RUNTIME if @elf has Go's runtime. @go is NULL if its table cannot be read. */
void go_runtime_write(const struct elf_file *elf, const struct go_pclntab *go,
		      struct index_writer *writer);
/* Sets the offsets in @out, if the program ever labels a goroutine. */
void go_runtime_find_labels(const struct elf_file *elf, const struct go_pclntab *go,
			    struct index_labels *out);
