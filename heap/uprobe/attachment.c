#include "heap/uprobe/attachment.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "process/procfs.h"

#define MAX_AT_ONCE 12
/* Attaches may take this part of one CPU's time, after a burst. Removals take as much again. */
#define ATTACH_PARTS 20
#define ATTACH_BURST_NS (4 * NS_PER_SEC)

struct attachment {
	struct job job;
	struct attacher *attacher;
	struct attachment_options options; /* owns the path and the input */
	struct file_ref moved; /* takes the place of options.ref between jobs; owns its path */
	uint64_t id;	       /* under which the keeper holds its links */
	struct uprobe_links links;
	bool wanted, is_on, busy, scrub_wanted, freed, failed;

	/* These are the job's while it is busy. */
	struct probe_plan *plan;
	bool scrubbing;
	struct uprobe_links made;
	uint64_t cpu_ns;
	int code;
	struct error err;
};

int attacher_init(struct attacher *attacher, const struct heap_maps *maps, struct workers *workers,
		  bool governs, struct error *err)
{
	*attacher = (struct attacher){ .maps = maps, .workers = workers };
	if (governs && keeper_new(maps, &attacher->keeper, err) < 0)
		return error_code(err);
	return closers_init(&attacher->closers, err);
}

void attacher_fini(struct attacher *attacher)
{
	keeper_stop(attacher->keeper);
	closers_fini(&attacher->closers);
}

void attacher_close(struct attacher *attacher, struct uprobe_links *links)
{
	vec_for_each(link, links)
		closers_add(&attacher->closers, *link);
	vec_fini(links);
}

uint64_t attacher_free_at_ns(const struct attacher *attacher)
{
	if (attacher->nr_busy >= MAX_AT_ONCE)
		return UINT64_MAX;
	return attacher->paid_until_ns -
	       MIN(attacher->paid_until_ns, ATTACH_BURST_NS * ATTACH_PARTS);
}

struct attachment *attachment_new(struct attacher *attacher,
				  const struct attachment_options *options)
{
	struct attachment *attachment = xcalloc(1, sizeof(*attachment));

	attachment->attacher = attacher;
	attachment->id = ++attacher->last_id;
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
	const struct heap_maps *maps = attachment->attacher->maps;
	struct error *err = &attachment->err;
	AUTO(fd) int fd = open_file(&attachment->options.ref, err);

	if (fd < 0 || (!attachment->plan && make_plan(attachment, fd) < 0))
		return error_code(err);

	const struct probe_plan *plan = attachment->plan;
	struct uprobe_sites sites = plan->plain;
	struct uprobe_request request = { .program = maps->program,
					  .link_type = maps->link_type,
					  .pid = attachment->options.pid,
					  .file_fd = fd,
					  .on_return = true,
					  .sites = &plan->returns };

	/*
	 * Whenever a probe is removed, the kernel clears its address in every process that no other
	 * probe asks for. So we put idle ones on ourselves, and remove them.
	 */
	if (attachment->scrubbing) {
		request.pid = getpid();
		memset(sites.cookies, 0, sizeof(sites.cookies));
	} else if (uprobe_attach(&request, &attachment->made, err) < 0) {
		/* Returns come first: a call that was seen to begin must be seen to end. */
		return error_code(err);
	}
	request.on_return = false;
	request.sites = &sites;
	return uprobe_attach(&request, &attachment->made, err);
}

/* The agent may be stopped at any moment, so its copies go at once. Closing a copy is quick. */
static int hand_over(struct attachment *attachment)
{
	if (keeper_hold(attachment->attacher->keeper, attachment->id,
			attachment->options.governed_phase, &attachment->made,
			&attachment->err) < 0)
		return error_code(&attachment->err);
	vec_for_each(link, &attachment->made)
		close(*link);
	vec_fini(&attachment->made);
	return 0;
}

static void attach_run(struct job *job)
{
	struct attachment *attachment = (struct attachment *)job;
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

	attachment->code = attach(attachment);
	if (attachment->code == 0 && !attachment->scrubbing && attachment->options.governed_phase)
		attachment->code = hand_over(attachment);
	attachment->cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void advance(struct attachment *attachment);

static void attach_done(struct job *job)
{
	struct attachment *attachment = (struct attachment *)job;
	struct attacher *attacher = attachment->attacher;

	attachment->busy = false;
	attacher->nr_busy--;
	attacher->paid_until_ns =
		MAX(attacher->paid_until_ns, clock_mono_ns()) + attachment->cpu_ns * ATTACH_PARTS;
	if (attachment->scrubbing || attachment->code < 0) {
		attachment->failed |= !attachment->scrubbing;
		attacher_close(attacher, &attachment->made);
	} else {
		attachment->is_on = true;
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
	if (attachment->is_on && !attachment->wanted) {
		if (attachment->options.governed_phase)
			keeper_drop(attachment->attacher->keeper, attachment->id);
		attacher_close(attachment->attacher, &attachment->links);
		attachment->is_on = false;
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
	attachment->scrubbing = attachment->scrub_wanted && attachment->is_on;
	attachment->scrub_wanted = false;
	if (attachment->failed ||
	    (attachment->is_on == attachment->wanted && !attachment->scrubbing))
		return;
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
	attachment->wanted = false;
	advance(attachment);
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

void attachment_start(struct attachment *attachment)
{
	attachment->wanted = true;
	advance(attachment);
}

void attachment_scrub(struct attachment *attachment)
{
	/*
	 * The other sort of probe clears itself from a child, the first time that it is hit there.
	 */
	attachment->scrub_wanted = attachment->attacher->maps->link_type != UPROBE_PERF_LINK;
	advance(attachment);
}

bool attachment_is_on(const struct attachment *attachment)
{
	return attachment->is_on;
}

const struct error *attachment_failure(const struct attachment *attachment)
{
	return attachment->failed ? &attachment->err : NULL;
}
