/* One executable mapping, as it was made. Counted references; a fork shares them. */
#pragma once

#include "base/hash.h"
#include "objfile/objfiles.h"
#include "preload/abi.h"

/* A process with more than this is the first to do without. */
#define USUAL_MAPPINGS 512

enum mapping_kind {
	MAPPING_FILE,
	MAPPING_VDSO,
	MAPPING_ANON,
};

/* Anonymous code may be a copy of a file's: see moved_code.c. */
enum mapping_origin {
	ORIGIN_KNOWN,
	ORIGIN_UNCHECKED,
	ORIGIN_BEING_CHECKED,
};

/* What perf's mmap records and /proc/PID/maps both say. */
struct mapping_info {
	uint64_t start, end, file_off;
	uint64_t ino, ino_generation;
	uint32_t dev_major, dev_minor;
	uint64_t mapped_ns; /* 0 if it was there before we looked */
};

struct mapping {
	struct mapping_info info;
	struct objfile *file; /* NULL until a sample lands here: see processes_bind() */
	uint64_t bound_ns;
	pid_t bound_through;
	uint32_t refs;
	enum mapping_kind kind;
	enum mapping_origin origin;
	bool in_archive;    /* its code is of an ELF file inside the mapped one */
	bool replaced_code; /* other code had some of its addresses before */
	bool is_heap_library;
	bool may_be_generated; /* anonymous, or in a memfd */
	char *path;	       /* usually the text below */
	char first_path[];
};

MUST_CHECK struct mapping *mapping_new(const struct mapping_info *info, const char *path);
/* Makes anonymous @mapping stand for @file's file, from @file_off on. */
void mapping_adopt_file(struct mapping *mapping, const struct mapping *file, uint64_t file_off);
/* Whether there is memory for another beside a process's @count, and for @bytes more. */
bool mapping_has_room(size_t count, uint64_t bytes);
struct mapping *mapping_ref(struct mapping *mapping); /* returns @mapping; accepts NULL */
void mapping_unref(struct mapping *mapping);	      /* accepts NULL */

static inline bool mapping_contains(const struct mapping *mapping, uint64_t addr)
{
	return addr >= mapping->info.start && addr < mapping->info.end;
}

/* Where @addr is in the mapped file. */
static inline uint64_t mapping_raw_off(const struct mapping *mapping, uint64_t addr)
{
	return addr - mapping->info.start + mapping->info.file_off;
}

/* Where it is in the ELF file, as indexes count. That differs only inside an archive. */
static inline uint64_t mapping_file_off(const struct mapping *mapping, uint64_t addr)
{
	return mapping_raw_off(mapping, addr) -
	       (mapping->in_archive ? objfile_member_off(mapping->file) : 0);
}

/* The reverse. */
static inline uint64_t mapping_address(const struct mapping *mapping, uint64_t file_off)
{
	return file_off - mapping_file_off(mapping, 0);
}

/* Whether its file has turned out to have no code here, and is yet to be tried as an archive. */
static inline bool mapping_may_be_in_archive(const struct mapping *mapping)
{
	return mapping->file && mapping->info.file_off && !mapping->in_archive &&
	       !mapping->may_be_generated &&
	       objfile_lacks_code_at(mapping->file, mapping->info.file_off);
}

/* Whether its code is in a file, but in no ELF file. */
static inline bool mapping_is_foreign_image(const struct mapping *mapping)
{
	return mapping->file && !objfile_index(mapping->file) &&
	       !mapping_may_be_in_archive(mapping) && objfile_lacks_code_at(mapping->file, 0);
}

/* The same for every mapping of one inode. */
static inline uint64_t mapping_file_key(const struct mapping *mapping)
{
	const struct mapping_info *info = &mapping->info;

	return hash_combine((uint64_t)info->dev_major << 32 | info->dev_minor, info->ino);
}

static inline bool mapping_is_pending(const struct mapping *mapping)
{
	return mapping->origin == ORIGIN_BEING_CHECKED ||
	       (mapping->file && objfile_state(mapping->file) == OBJFILE_PENDING);
}

/* NULL unless the file is bound and indexed. */
static inline const struct index *mapping_index(const struct mapping *mapping)
{
	return mapping->file ? objfile_index(mapping->file) : NULL;
}

/* A runtime maps its jit-PID.dump as code, only so that profilers hear of it. 0 for any other. */
pid_t mapping_jit_dump_pid(const struct mapping *mapping);
/* The path without the kernel's " (deleted)". The caller frees it. */
MUST_CHECK char *mapping_display_path(const char *path);
