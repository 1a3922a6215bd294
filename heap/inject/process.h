/* A process that is to be injected: what it has mapped, and whether it is fit for it. Blocks. */
#pragma once

#include "process/procfs.h"
#include "process/space.h"

#define INJECT_OTHER_WAYS "restart it with LD_PRELOAD, or use --heap-mode uprobe"

/* Addresses in the process. */
struct inject_libc {
	uint64_t dlopen, syscall, swab, sigreturn;
	uint64_t dlerror;      /* 0 before glibc 2.34, whose inner dlopen keeps no error */
	uint64_t errno_offset; /* from a thread's pointer */
};

struct inject_process {
	pid_t pid;
	int mem_fd;
	const struct space *known; /* the source of indexes */
	struct procfs_snapshot snapshot;
	struct inject_libc libc;
};

enum inject_code {
	INJECT_CODE_OTHER,
	INJECT_CODE_LIBC,
	INJECT_CODE_LOADER,
	INJECT_CODE_ALLOCATOR, /* other than libc's, or our library */
};

/* Borrows @known. Needs cleanup_inject_process() after a failure too. */
MUST_CHECK int inject_process_init(struct inject_process *process, pid_t pid,
				   const struct space *known, struct error *err);
void cleanup_inject_process(struct inject_process *process);
/* Reads the mappings again. False if the process is gone. */
bool inject_process_refresh(struct inject_process *process);
/* Fills in `libc`, or says why this program cannot take the library. */
MUST_CHECK int inject_process_examine(struct inject_process *process, struct error *err);
/* Says why no code may be run on this thread, whatever it is doing. -ESRCH if it has exited. */
MUST_CHECK int inject_process_check_thread(const struct inject_process *process, pid_t tid,
					   struct error *err);

/* Each gives NULL if there is none. */
const struct mapping *inject_process_library(const struct inject_process *process);
const struct mapping *inject_process_mapping(const struct inject_process *process, uint64_t addr);
enum inject_code inject_code_of(const struct mapping *mapping);

bool inject_process_read(const struct inject_process *process, uint64_t addr, void *out,
			 size_t size);
bool inject_process_write(const struct inject_process *process, uint64_t addr, const void *data,
			  size_t size);
/* The address of the first copy of @bytes in @mapping, or 0. */
uint64_t inject_process_search(const struct inject_process *process, const struct mapping *mapping,
			       const void *bytes, size_t size);
/* The text of /proc/PID/task/TID/@name, or NULL. The caller frees it. */
MUST_CHECK char *inject_process_thread_file(const struct inject_process *process, pid_t tid,
					    const char *name);
