/* Where a file's code keeps a thread's labels: Go's pprof labels, and OpenTelemetry's context. */
#pragma once

#include "indexer/elf/index_writer.h"
#include "runtimes/go/indexer/pclntab.h"

/* Writes INDEX_LABELS if @elf has either. @go is NULL for a file without Go's table. */
void label_places_write(const struct elf_file *elf, const struct go_pclntab *go,
			struct index_writer *writer);
