/*
 * The uprobes on one file, for one process or for all that map it. Workers attach them. Governed
 * ones then go to the keeper, and the others stay with the agent.
 */
#pragma once

#include "capture/uprobe.h"
#include "heap/uprobe/closers.h"
#include "heap/uprobe/keeper.h"
#include "objfile/files/file_ref.h"

/* Where the probes go, in order. Their cookies are union heap_site. */
struct probe_plan {
	struct uprobe_sites plain, returns;
};

/* Runs once, on a worker, with the file open. */
typedef int attachment_planner(int fd, const void *input, struct probe_plan *plan,
			       struct error *err);

struct attacher {
	const struct heap_maps *maps;
	struct workers *workers;
	struct closers closers;
	struct keeper *keeper; /* NULL unless probes are governed */
	size_t nr_busy;	       /* attachments with a job under way */
	uint64_t paid_until_ns, last_id;
};

struct attachment_options {
	struct file_ref ref;	 /* with no inode number, the path alone is opened */
	pid_t pid;		 /* 0 for every process */
	uint32_t governed_phase; /* or 0 */
	attachment_planner *planner;
	const void *input; /* copied */
	size_t input_size;
};

struct attachment;

MUST_CHECK int attacher_init(struct attacher *attacher, const struct heap_maps *maps,
			     struct workers *workers, bool governs, struct error *err);
void attacher_fini(struct attacher *attacher);
/* Takes over the links. */
void attacher_close(struct attacher *attacher, struct uprobe_links *links);
/*
 * An attach holds up every fork on the host while it visits each process that maps the file. This
 * says when another may start; UINT64_MAX for when one that is under way has finished.
 */
uint64_t attacher_free_at_ns(const struct attacher *attacher);

MUST_CHECK struct attachment *attachment_new(struct attacher *attacher,
					     const struct attachment_options *options);
void attachment_free(struct attachment *attachment); /* detaches; accepts NULL */
/* The file is mapped anew, or by another process. If it could not be opened, it is tried again. */
void attachment_move(struct attachment *attachment, const struct file_ref *ref);
void attachment_start(struct attachment *attachment);
/* Frees the process's forked children of the breakpoints that they inherited. */
void attachment_scrub(struct attachment *attachment);
bool attachment_is_on(const struct attachment *attachment);
/* Why it could not be attached, or NULL.  */
const struct error *attachment_failure(const struct attachment *attachment);
