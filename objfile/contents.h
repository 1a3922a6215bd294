/* The index that all files of one identity share, and when to ask for its lines. */
#pragma once

#include "base/map.h"
#include "objfile/helper/messages.h"
#include "objfile/index/index.h"

struct contents {
	struct file_identity identity, program;
	struct index *index;
	uint32_t serial, users;
	uint64_t lines_due_ns; /* UINT64_MAX while asking, and once it is settled */
	bool lines_logged;
};

struct contents_table {
	struct map by_identity; /* by identity.low */
	bool skip_debug_info;
	uint64_t recheck_ns; /* between looks for the DWARF of a file that had none */
};

/*
 * A counted reference to what @reply describes, which gets @serial if it is new. Borrows @fds.
 * On failure it returns NULL and sets @reply->err.
 */
struct contents *contents_acquire(struct contents_table *table, struct index_reply *reply,
				  struct index_fds fds, uint32_t serial);
void contents_release(struct contents_table *table, struct contents *contents); /* accepts NULL */

/* True if it is time to ask for lines. It is not again before contents_settle_lines(). */
bool contents_claim_lines(struct contents *contents);
/* Takes the answer, and borrows @lines_fd. @path is for the log. */
void contents_settle_lines(const struct contents_table *table, struct contents *contents,
			   struct index_reply *reply, int lines_fd, const char *path);
