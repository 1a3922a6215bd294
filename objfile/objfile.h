/* What is known of one mapped file. Other folders see it through objfiles.h alone. */
#pragma once

#include "objfile/contents.h"
#include "objfile/objfiles.h"

struct objfile {
	struct file_ref ref;	  /* owns the path */
	struct file_ref fallback; /* another process to try if that one is gone; or pid 0 */
	struct file_ref newest;	  /* the last process that asked for it */
	uint64_t key, request_id;
	uint64_t root_id; /* where debug files were looked for; 0 for our own root alone */
	bool foreign;	  /* and one was found there */
	enum objfile_state state;
	uint32_t serial, refs;
	struct contents *contents; /* when ready */
	int watch;
	unsigned int nr_workers_lost;
	bool unreachable; /* it failed, but might not through another process */
	bool logged, is_vdso, is_not_elf;
	uint64_t member_off;
	uint64_t modified_unix_ns, expires_ns;
	uint64_t idle_since_ns; /* 0 until a trim finds it unreferenced */
};
