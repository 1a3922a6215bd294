/*
 * Source lines for code that was compiled from an assembly's IL. A worker finds the file that the
 * process has mapped, and gives each name an IL offset. The loop has that file's PDB indexed, and
 * then swaps the name for one with a file and a line.
 */
#pragma once

#include "base/map.h"
#include "objfile/objfiles.h"
#include "process/read/target_reader.h"
#include "runtimes/generated.h"

struct assembly_file;

/* One process's. All zeroes is empty. While a job runs, it is the worker's. */
struct assemblies {
	struct map by_image;
};

struct il_place {
	struct assembly_file *file; /* or NULL. It lasts until assemblies_trim(). */
	uint32_t method, offset;
};

/*
 * On a worker. @stamp tells the image at @base from others that were there. NULL if it is in no
 * file of its own, or is known to have no lines.
 */
struct assembly_file *assemblies_find(struct assemblies *assemblies, struct target_reader *r,
				      uint64_t base, uint64_t stamp);
/* Gives a name that is not yet shared its source, if the place has a file that may have lines. */
void assemblies_mark(struct code_name *name, struct il_place place, struct objfiles *files);
/* For a name with a source: a reference to the one with its line. NULL while that has to wait. */
MUST_CHECK struct code_name *assemblies_resolve(const struct code_name *name);
void assemblies_trim(struct assemblies *assemblies);
void assemblies_fini(struct assemblies *assemblies);
