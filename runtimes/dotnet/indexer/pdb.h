/*
 * Portable PDBs, which give the source line of each IL instruction. One is either a file beside its
 * assembly, or compressed inside it.
 */
#pragma once

#include <limits.h>

#include "base/reader.h"
#include "indexer/elf/index_writer.h"

#define PDB_ID_SIZE 20

struct pdb_link {
	uint8_t id[PDB_ID_SIZE];
	char name[NAME_MAX + 1]; /* of an assembly's PDB; else "" */
	bool has_lines;		 /* the file is a PDB, or has one inside */
};

/* False unless @file is a portable PDB, or an assembly that was built with one. */
bool pdb_read_link(struct reader file, struct pdb_link *out);
/* Writes INDEX_STRINGS and INDEX_IL_LINES, from a file that has_lines. Damage costs lines. */
void pdb_write_lines(struct reader file, struct index_writer *writer);
