/*
 * Names for code that was profiled earlier, perhaps on another host, from its debug file alone. The
 * file is found by build-id, parsed in the sandbox, and its index is kept in the user's cache.
 * These calls block, and the caller must have one thread.
 */
#pragma once

#include "objfile/index/index.h"

struct debug_index_request {
	const char *path, *build_id; /* of the program, as a profile gives them; untrusted */
	uint64_t file_off, size;     /* of its mapping */
	const char *dirs;	     /* separated by colons */
	bool may_download;	     /* from the servers in DEBUGINFOD_URLS */
};

/* The index is keyed by the program's file offsets. -ENOENT if there is no debug file. */
MUST_CHECK int debug_index_open(const struct debug_index_request *request, struct index **out,
				struct error *err);
