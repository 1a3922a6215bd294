#include "process/attachment.h"

#include "process/processes.h"

void *process_attach(struct process *process, const struct attachment_kind *kind,
		     struct process_attachment *attachment)
{
	*attachment = (struct process_attachment){ kind, process->attachments };
	process->attachments = attachment;
	return attachment;
}

void *process_attached(const struct process *process, const struct attachment_kind *kind)
{
	struct process_attachment *it = process->attachments;

	while (it && it->kind != kind)
		it = it->next;
	return it;
}

void process_detach(struct process *process, const struct attachment_kind *kind)
{
	for (struct process_attachment **link = &process->attachments, *it; (it = *link);) {
		if (kind && it->kind != kind) {
			link = &it->next;
			continue;
		}
		*link = it->next;
		it->kind->free(it);
	}
}
