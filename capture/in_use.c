#include "capture/in_use.h"

#include "base/alloc.h"

struct in_use {
	struct process_attachment attachment;
	uint64_t since_ns;
};

static const struct attachment_kind in_use_kind = { free };

uint64_t in_use_since_ns(const struct process *process)
{
	const struct in_use *in_use = process_attached(process, &in_use_kind);

	return in_use ? in_use->since_ns : 0;
}

void in_use_set_since(struct process *process, uint64_t since_ns)
{
	struct in_use *in_use = process_attached(process, &in_use_kind);

	if (!in_use)
		in_use = process_attach(process, &in_use_kind, xmalloc(sizeof(*in_use)));
	in_use->since_ns = since_ns;
}
