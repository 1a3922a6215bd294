/*
 * What the agent and its helper send each other, over one SOCK_SEQPACKET pair. Each request gets
 * at least one reply, and only the first counts. No request has the id 0.
 */
#pragma once

#include <limits.h>

#include "base/cleanup.h"
#include "objfile/files/file_identity.h"
#include "objfile/files/file_ref.h"

struct index_request {
	uint64_t id;
	bool vdso;
	bool for_lines; /* the second stage, for which the first's reply gave these two: */
	struct file_identity program, identity;
	uint64_t root_id;    /* of the root to look in for debug files besides ours, or 0 */
	struct file_ref ref; /* its path points to the one below on arrival */
	char path[PATH_MAX];
};

struct index_reply {
	uint64_t id;
	struct error err; /* code is 0 if a descriptor of the index comes with it */
	bool opened;	  /* a failure lies with the file, not with the way to it */
	int watch;	  /* on the shared inotify descriptor, or 0 */
	uint64_t modified_unix_ns;
	uint64_t member_off;	       /* where in its archive the file starts */
	struct file_identity program;  /* of the file alone */
	struct file_identity identity; /* of the file and its debug files */
	bool foreign;		       /* a debug file came from the request's root */
	bool may_have_lines;
};

/* What comes with a reply. Each is negative if it is absent, and @lines needs @index. */
struct index_fds {
	int index, lines;
};

#define INDEX_FDS_NONE ((struct index_fds){ -1, -1 })

static inline void cleanup_index_fds(struct index_fds *fds)
{
	cleanup_fd(&fds->index);
	cleanup_fd(&fds->lines);
}

/* These return 0 or a negative errno: -EPIPE when the other side is gone. */

/* Never blocks. Fills in the request's path from its ref. */
MUST_CHECK int index_request_send(int socket, struct index_request *request);
MUST_CHECK int index_request_receive(int socket, struct index_request *request);
MUST_CHECK int index_reply_send(int socket, const struct index_reply *reply, struct index_fds fds);
/* Never blocks. The caller closes *@fds. */
MUST_CHECK int index_reply_receive(int socket, struct index_reply *reply, struct index_fds *fds);
