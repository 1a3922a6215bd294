/*
 * What the agent and its helper send each other, over one SOCK_SEQPACKET pair. Each request gets
 * at least one reply, and only the first counts.
 */
#pragma once

#include <limits.h>

#include "objfile/file_identity.h"
#include "objfile/file_ref.h"

struct index_request {
	uint64_t id;
	bool vdso;
	struct file_ref ref; /* its path points to the one below on arrival */
	char path[PATH_MAX];
};

struct index_reply {
	uint64_t id;
	struct error err; /* code is 0 if a descriptor of the index comes with it */
	bool opened;	  /* a failure lies with the file, not with the way to it */
	int watch;	  /* on the shared inotify descriptor, or 0 */
	uint64_t modified_unix_ns;
	struct file_identity identity;
};

/* These return 0 or a negative errno: -EPIPE when the other side is gone. */

/* Never blocks. @ref is NULL for the vDSO. */
MUST_CHECK int index_request_send(int socket, uint64_t id, const struct file_ref *ref);
MUST_CHECK int index_request_receive(int socket, struct index_request *request);
/* @index_fd is -1 for a failure. */
MUST_CHECK int index_reply_send(int socket, const struct index_reply *reply, int index_fd);
/* Never blocks. The caller closes *@index_fd, which is -1 if none came. */
MUST_CHECK int index_reply_receive(int socket, struct index_reply *reply, int *index_fd);
