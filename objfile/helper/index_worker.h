/* The process that serves one request: it opens the file, and finds or builds its index. */
#pragma once

#include <stdatomic.h>

#include "indexer/elf/describer.h"
#include "objfile/helper/messages.h"
#include "objfile/index/cache.h"

#define NR_BAD_FILES 1024

/* Contents that the parser failed on. A newer one takes the slot of an older one. */
struct bad_file {
	_Atomic uint64_t identity_high, until_ns;
};

/* The same for every worker. */
struct index_worker_setup {
	int socket;
	int inotify_fd; /* or -1 */
	int locks_fd;	/* an empty file, whose byte locks are the queues */
	struct index_cache cache;
	uint32_t parse_limit_ms;
	uint64_t parsers_bytes; /* for all that run at once */
	const char *debug_dirs; /* as struct debug_search has them */
	index_describer *describe;
	bool skip_debug_info, lines_awaited;
	struct bad_file *bad_files; /* NR_BAD_FILES of them, in shared memory */
};

/*
 * Sends the reply, and returns whether it could. Keeps *@deadline_ns at the time after which it
 * should be taken for stuck.
 */
bool index_worker_serve(const struct index_worker_setup *setup, const struct index_request *request,
			_Atomic uint64_t *deadline_ns);
