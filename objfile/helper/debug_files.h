/*
 * Finds the files that hold a program's debug information. It opens them, which can block, and
 * leaves all parsing to the sandbox.
 */
#pragma once

#include "indexer/debug_links.h"
#include "objfile/files/file_identity.h"

struct debug_search {
	int elf_fd;
	const char *path; /* of that file, as its process sees it */
	const char *dirs; /* absolute, and separated by colons */
	int root_fd;	  /* the process's root, or -1 if that is ours */
	uint32_t limit_ms;
};

struct debug_file {
	int fd; /* -1 if there is none */
	struct file_identity identity;
	struct debug_links links;
};

struct debug_files {
	struct debug_links links; /* of the program itself */
	struct debug_file debug;  /* none if the program has its own DWARF */
	struct debug_file shared; /* what dwz moved out of the DWARF */
	bool foreign;		  /* one of them is from inside the process's root */
};

#define DEBUG_FILES_NONE ((struct debug_files){ .debug.fd = -1, .shared.fd = -1 })

/* Fails only if the program itself cannot be parsed. *@out starts as DEBUG_FILES_NONE. */
MUST_CHECK int debug_files_find(const struct debug_search *search, struct debug_files *out,
				struct error *err);
/* Takes @fd, and puts it in @slot if it is an ELF file with @build_id. */
bool debug_file_adopt(struct debug_file *slot, int fd, const char *build_id, uint32_t limit_ms);
/* The links of whichever file has the DWARF, or NULL. */
const struct debug_links *debug_files_dwarf(const struct debug_files *files);
/* Tells apart the indexes that other debug files would give for the program with @identity. */
struct file_identity debug_files_identity(const struct debug_files *files,
					  struct file_identity identity);
void debug_files_fini(struct debug_files *files);

static inline void cleanup_debug_files(struct debug_files *files)
{
	debug_files_fini(files);
}
