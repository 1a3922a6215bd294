/*
 * The indexes of the files that processes map. Other processes open and parse the files, so no
 * call here blocks on a target's file system. One thread owns all of it.
 */
#pragma once

#include "objfile/files/file_ref.h"
#include "objfile/index/index.h"

struct objfiles;
struct objfile;

struct objfiles_options {
	const char *cache_dir;	 /* created if need be; with NULL, indexes are kept in memory */
	uint64_t cache_bytes;	 /* 0 for 512 MiB */
	uint32_t parse_limit_ms; /* for one file; 0 for 30 s */
	uint64_t helpers_bytes;	 /* for the processes that open and parse files; 0 for 4 GiB */
	const char *debug_dirs;	 /* separated by colons; NULL for none */
	bool skip_debug_info;	 /* no debug files and no DWARF */
	/* Someone waits for lines: ask for every file's at once, and not at the lowest priority. */
	bool lines_awaited;
	uint32_t recheck_ms; /* between looks for the DWARF of a file that had none; 0 for 10 min */
};

enum objfile_state {
	OBJFILE_PENDING,
	OBJFILE_READY,	/* final */
	OBJFILE_FAILED, /* final, but objfiles_get() for another process may give a new file */
};

/*
 * Starts the helper, for which main() must have called index_helper_run_if_asked(). Use it from the
 * thread that lives longest.
 */
MUST_CHECK int objfiles_start(const struct objfiles_options *options, struct objfiles **out,
			      struct error *err);
/* Frees every objfile, referenced or not, and waits for no stuck child. Accepts NULL. */
void objfiles_stop(struct objfiles *files);

/* A counted reference, never NULL. The first call for a file starts indexing it. */
MUST_CHECK struct objfile *objfiles_get(struct objfiles *files, const struct file_ref *ref);
/*
 * The same for a vDSO; offsets count from the start of its mapping. With NULL it is our own, which
 * every 64-bit process has. Any other is read from the process's memory, for that process alone.
 */
MUST_CHECK struct objfile *objfiles_get_vdso(struct objfiles *files, const struct file_ref *ref);

/* Readable when objfiles_collect() has work. */
int objfiles_fd(const struct objfiles *files);
/* Takes in the finished requests. True if the state of any file changed. */
bool objfiles_collect(struct objfiles *files);
/* How many files are known, whatever their state. */
size_t objfiles_count(const struct objfiles *files);
/* How many files are pending. */
size_t objfiles_pending(const struct objfiles *files);
/*
 * Says that samples were named from @file, so that its DWARF is worth reading. Its index gains the
 * lines in a later objfiles_collect(), and is otherwise unchanged. Cheap to repeat. Accepts NULL.
 */
void objfiles_want_lines(struct objfiles *files, struct objfile *file);
/* How many files have lines on their way. */
size_t objfiles_lines_pending(const struct objfiles *files);
/* How many files, or their lines, a parser has failed on for want of memory or by a crash. */
uint64_t objfiles_nr_unparsed(const struct objfiles *files);
/* How often the helper has been started again. */
uint64_t objfiles_nr_restarts(const struct objfiles *files);
/*
 * Drops the files that have had no reference for a while, or at once if memory is short. @now_ns is
 * CLOCK_MONOTONIC.
 */
void objfiles_trim(struct objfiles *files, uint64_t now_ns);

struct objfile *objfile_ref(struct objfile *file); /* returns @file; accepts NULL */
void objfile_unref(struct objfile *file);	   /* accepts NULL */
enum objfile_state objfile_state(const struct objfile *file);
/* NULL unless ready. Lives as long as the reference. */
const struct index *objfile_index(const struct objfile *file);
/* Whether the file is known to hold something other than its own code at @file_off. */
bool objfile_lacks_code_at(const struct objfile *file, uint64_t file_off);
/* For a ref that is in_archive, where its ELF file starts. The index counts from there. Else 0. */
uint64_t objfile_member_off(const struct objfile *file);
/*
 * Never 0, and never given to other contents in this run. It can change once, when the file
 * becomes ready: from then on, all files with the same contents share it.
 */
uint32_t objfile_serial(const struct objfile *file);
