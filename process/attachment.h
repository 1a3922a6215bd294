/*
 * What other modules keep about a process. A module embeds a struct attachment at the start of its
 * own data. That data then lives exactly as long as the process's struct does, so the module needs
 * no table of processes and no sweep. A job that works on the data holds a reference to the
 * process.
 */
#pragma once

struct attachment_kind;
struct process;

struct process_attachment {
	const struct attachment_kind *kind;
	struct process_attachment *next;
};

/* Each module has one of these, as a constant. Its address is the key. */
struct attachment_kind {
	void (*free)(void *attachment);
};

/* The process must have none of @kind yet. Returns @attachment. */
void *process_attach(struct process *process, const struct attachment_kind *kind,
		     struct process_attachment *attachment);
/* The attachment of @kind, or NULL. */
void *process_attached(const struct process *process, const struct attachment_kind *kind);
/* Frees the attachment of @kind early, if there is one. With NULL, frees all of them. */
void process_detach(struct process *process, const struct attachment_kind *kind);
