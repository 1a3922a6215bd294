/*
 * The uprobes on one file, for one process or for all that map it. The loop says which it wants;
 * workers attach them and, since that takes a fifth of a second, others close them.
 */
#pragma once

#include "base/workers.h"
#include "capture/probes.h"
#include "capture/uprobe.h"
#include "objfile/file_ref.h"

enum attach_mode {
	ATTACH_NONE,
	ATTACH_FULL,	/* allocations with their results, and frees */
	ATTACH_ENTRIES, /* the start of each allocation alone */
};

/* Where the probes go. Their cookies are union heap_site. */
struct probe_plan {
	struct uprobe_sites full, full_returns, entries;
};

/* Runs once, on a worker, with the file open. */
typedef int attachment_planner(int fd, const void *input, struct probe_plan *plan,
			       struct error *err);

struct attacher {
	const struct probes *probes;
	struct workers *workers, *closers;
	size_t nr_busy; /* attachments with a job under way */
};

struct attachment_options {
	struct file_ref ref; /* with no inode number, the path alone is opened */
	pid_t pid;	     /* 0 for every process */
	attachment_planner *planner;
	const void *input; /* copied */
	size_t input_size;
};

struct attachment;

MUST_CHECK int attacher_init(struct attacher *attacher, const struct probes *probes,
			     struct workers *workers, struct error *err);
void attacher_fini(struct attacher *attacher);
/* Takes over the links. */
void attacher_close(struct attacher *attacher, struct uprobe_links *links);

MUST_CHECK struct attachment *attachment_new(struct attacher *attacher,
					     const struct attachment_options *options);
void attachment_free(struct attachment *attachment); /* detaches; accepts NULL */
/* The file is mapped anew, or by another process. If it could not be opened, it is tried again. */
void attachment_move(struct attachment *attachment, const struct file_ref *ref);
void attachment_set(struct attachment *attachment, enum attach_mode mode);
/* Frees the process's forked children of the breakpoints that they inherited. */
void attachment_scrub(struct attachment *attachment);
/* What is attached now. */
enum attach_mode attachment_mode(const struct attachment *attachment);
/* Why it could not be attached, or NULL.  */
const struct error *attachment_failure(const struct attachment *attachment);
