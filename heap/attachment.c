#include "heap/attachment.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "process/procfs.h"

#define MAX_CLOSERS 32

struct attachment {
	struct job job;
	struct attacher *attacher;
	struct attachment_options options; /* owns the path and the input */
	struct file_ref moved; /* takes the place of options.ref between jobs; owns its path */
	enum attach_mode wanted, current;
	struct uprobe_links links;
	bool busy, scrub_wanted, freed, failed;

	/* These are the job's while it is busy. */
	struct probe_plan *plan;
	enum attach_mode attaching;
	bool scrubbing;
	struct uprobe_links made;
	int code;
	struct error err;
};

struct close_job {
	struct job job;
	int link;
};

int attacher_init(struct attacher *attacher, const struct probes *probes, struct workers *workers,
		  struct error *err)
{
	*attacher = (struct attacher){ .probes = probes, .workers = workers };
	return workers_new(MAX_CLOSERS, &attacher->closers, err);
}

void attacher_fini(struct attacher *attacher)
{
	if (attacher->closers)
		workers_collect(attacher->closers);
	workers_free(TAKE(attacher->closers));
}

static void close_run(struct job *job)
{
	close(((struct close_job *)job)->link);
}

static void close_done(struct job *job)
{
	free(job);
}

/* The kernel takes a link's breakpoints out at once, and only then waits. */
void attacher_close(struct attacher *attacher, struct uprobe_links *links)
{
	vec_for_each(link, links) {
		struct close_job job = { { .run = close_run, .done = close_done }, *link };

		workers_submit(attacher->closers, xmemdup(&job, sizeof(job)));
	}
	vec_fini(links);
	workers_collect(attacher->closers);
}

struct attachment *attachment_new(struct attacher *attacher,
				  const struct attachment_options *options)
{
	struct attachment *attachment = xcalloc(1, sizeof(*attachment));

	attachment->attacher = attacher;
	attachment->options = *options;
	attachment->options.ref.path = xstrdup(options->ref.path);
	attachment->options.input = xmemdup(options->input, options->input_size);
	return attachment;
}

static int open_file(const struct file_ref *ref, struct error *err)
{
	if (ref->ino)
		return file_ref_open(ref, err);

	int fd = open(ref->path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? error_set(err, -errno, "open it") : fd;
}

static int make_plan(struct attachment *attachment, int fd)
{
	const struct attachment_options *options = &attachment->options;

	/* Only a thread that has memory shows this line. */
	if (options->pid && procfs_status_field(options->pid, "VmSize") < 0)
		return error_msg(&attachment->err,
				 procfs_status_field(options->pid, "Threads") > 1 ? -EINVAL :
										    -ESRCH,
				 "its main thread has exited, and uprobes need it");
	attachment->plan = xcalloc(1, sizeof(*attachment->plan));
	return options->planner(fd, options->input, attachment->plan, &attachment->err);
}

static int attach(struct attachment *attachment)
{
	const struct probes *probes = attachment->attacher->probes;
	struct error *err = &attachment->err;
	AUTO(fd) int fd = open_file(&attachment->options.ref, err);

	if (fd < 0 || (!attachment->plan && make_plan(attachment, fd) < 0))
		return error_code(err);

	const struct probe_plan *plan = attachment->plan;
	struct uprobe_sites sites =
		attachment->attaching == ATTACH_FULL ? plan->full : plan->entries;
	struct uprobe_request request = { .program = probes->heap_program,
					  .link_type = probes->link_type,
					  .pid = attachment->options.pid,
					  .file_fd = fd,
					  .on_return = true,
					  .sites = &plan->full_returns };

	/*
	 * Whenever a probe is removed, the kernel clears its address in every process that no other
	 * probe asks for. So we put idle ones on ourselves, and remove them.
	 */
	if (attachment->scrubbing) {
		request.pid = getpid();
		memset(sites.cookies, 0, sizeof(sites.cookies));
	} else if (attachment->attaching == ATTACH_FULL &&
		   uprobe_attach(&request, &attachment->made, err) < 0) {
		/* Returns come first: a call that was seen to begin must be seen to end. */
		return error_code(err);
	}
	request.on_return = false;
	request.sites = &sites;
	return uprobe_attach(&request, &attachment->made, err);
}

static void attach_run(struct job *job)
{
	((struct attachment *)job)->code = attach((struct attachment *)job);
}

static void advance(struct attachment *attachment);

static void attach_done(struct job *job)
{
	struct attachment *attachment = (struct attachment *)job;

	attachment->busy = false;
	attachment->attacher->nr_busy--;
	if (attachment->scrubbing || attachment->code < 0) {
		attachment->failed |= !attachment->scrubbing;
		attacher_close(attachment->attacher, &attachment->made);
	} else {
		attachment->current = attachment->attaching;
		attachment->links = attachment->made;
		attachment->made = (struct uprobe_links){};
	}
	advance(attachment);
}

static void destroy(struct attachment *attachment)
{
	free((void *)attachment->options.ref.path);
	free((void *)attachment->options.input);
	free((void *)attachment->moved.path);
	free(attachment->plan);
	free(attachment);
}

static void advance(struct attachment *attachment)
{
	if (attachment->current != attachment->wanted) {
		attacher_close(attachment->attacher, &attachment->links);
		attachment->current = ATTACH_NONE;
	}
	if (attachment->busy)
		return;
	if (attachment->freed) {
		destroy(attachment);
		return;
	}
	if (attachment->moved.path) {
		free((void *)attachment->options.ref.path);
		attachment->options.ref = attachment->moved;
		attachment->moved.path = NULL;
	}
	attachment->scrubbing = attachment->scrub_wanted && attachment->current != ATTACH_NONE;
	attachment->scrub_wanted = false;
	if (attachment->failed ||
	    (attachment->current == attachment->wanted && !attachment->scrubbing))
		return;
	attachment->attaching = attachment->wanted;
	attachment->job = (struct job){ .run = attach_run, .done = attach_done };
	attachment->busy = true;
	attachment->attacher->nr_busy++;
	workers_submit(attachment->attacher->workers, &attachment->job);
}

void attachment_free(struct attachment *attachment)
{
	if (!attachment)
		return;
	attachment->freed = true;
	attachment_set(attachment, ATTACH_NONE);
}

void attachment_move(struct attachment *attachment, const struct file_ref *ref)
{
	free((void *)attachment->moved.path);
	attachment->moved = *ref;
	attachment->moved.path = xstrdup(ref->path);
	if (attachment->failed && attachment->err.code == -ENOENT) {
		attachment->failed = false;
		advance(attachment);
	}
}

void attachment_set(struct attachment *attachment, enum attach_mode mode)
{
	attachment->wanted = mode;
	advance(attachment);
}

void attachment_scrub(struct attachment *attachment)
{
	/* The other sort of probe clears itself from a child, the first time that it is hit there.
	 */
	attachment->scrub_wanted = attachment->attacher->probes->link_type != UPROBE_PERF_LINK;
	advance(attachment);
}

enum attach_mode attachment_mode(const struct attachment *attachment)
{
	return attachment->current;
}

const struct error *attachment_failure(const struct attachment *attachment)
{
	return attachment->failed ? &attachment->err : NULL;
}
