/* All that is known of one process, or of one cgroup, as labels and as keys that rules can test. */
#pragma once

#include "discovery/container.h"
#include "discovery/pod.h"
#include "discovery/program.h"

#define SUBJECT_POD_LABEL_PREFIX "label."
#define SUBJECT_ANNOTATION_PREFIX "annotation."

/* It borrows everything. Any pointer but @place may be NULL. */
struct subject {
	const char *host, *node;
	const char *own_unit; /* ours, which does not name the other programs in it */

	const struct place *place;
	const char *cgroup_path;
	const struct container *container;
	const struct pod *pod;

	const struct program *program; /* NULL for a cgroup as a whole */
	const char *exe_path, *comm;
	pid_t pid;
	bool is_kernel_thread;
};

/* The labels that are set without being asked for, with a NULL at the end. */
extern const char *const subject_label_keys[];

/* @key is a label above, or exe, comm, pid, cgroup, label.NAME or annotation.NAME. */
bool subject_has_key(const char *key);
/* Whether @key can differ between the processes of one cgroup. */
bool subject_key_is_of_process(const char *key);
/* NULL if it has none. The caller frees it. */
MUST_CHECK char *subject_get(const struct subject *subject, const char *key);
/* Whether @key matches the shell pattern @glob in any of the ways that people write it. */
bool subject_matches(const struct subject *subject, const char *key, const char *glob);
