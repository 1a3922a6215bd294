#include "objfile/index_queue.h"

#define MAX_PENDING 8192

void index_queue_stop(struct index_queue *queue)
{
	index_keeper_fini(&queue->keeper);
	vec_for_each(file, &queue->lines_sent)
		objfile_unref(*file);
	vec_for_each(file, &queue->lines_unsent)
		objfile_unref(*file);
	vec_fini(&queue->unsent);
	vec_fini(&queue->sent);
	vec_fini(&queue->lines_unsent);
	vec_fini(&queue->lines_sent);
}

static bool send_request(struct index_queue *queue, struct objfile *file, bool for_lines)
{
	struct index_request request = { .id = ++queue->last_request_id,
					 .vdso = file->is_vdso,
					 .for_lines = for_lines,
					 .root_id = file->root_id,
					 .ref = for_lines ? file->newest : file->ref };

	if (for_lines) {
		request.program = file->contents->program;
		request.identity = file->contents->identity;
		request.ref.mapped_unix_ns = 0; /* the identity is the better test */
	}
	file->request_id = request.id;
	index_keeper_expect(&queue->keeper, true);
	return index_request_send(queue->keeper.helper.socket, &request) == 0;
}

static bool try_send(struct index_queue *queue, struct objfile *file)
{
	size_t on_device = 0;

	if (queue->sent.len >= queue->max_sent)
		return false;
	vec_for_each(other, &queue->sent)
		on_device += file_ref_same_device(&(*other)->ref, &file->ref);
	/* The device may be dead. */
	if (on_device >= queue->max_sent / 2 || !send_request(queue, file, false))
		return false;
	vec_push(&queue->sent, file);
	return true;
}

static void send_unsent(struct index_queue *queue)
{
	size_t kept = 0;

	vec_for_each(file, &queue->unsent) {
		if (!try_send(queue, *file))
			queue->unsent.items[kept++] = *file;
	}
	queue->unsent.len = kept;
}

static void send_unsent_lines(struct index_queue *queue)
{
	/* Each of these pins its file while it waits for its turn, in case the process ends. */
	size_t limit = queue->lines_awaited ? queue->max_sent / 4 : 1, kept = 0;

	vec_for_each(file, &queue->lines_unsent) {
		if (queue->lines_sent.len < limit && send_request(queue, *file, true))
			vec_push(&queue->lines_sent, *file);
		else
			queue->lines_unsent.items[kept++] = *file;
	}
	queue->lines_unsent.len = kept;
}

bool index_queue_add(struct index_queue *queue, struct objfile *file)
{
	if (index_queue_pending(queue) >= MAX_PENDING)
		return false;
	if (!try_send(queue, file))
		vec_push(&queue->unsent, file);
	return true;
}

void index_queue_add_again(struct index_queue *queue, struct objfile *file)
{
	vec_push(&queue->unsent, file);
}

void index_queue_add_lines(struct index_queue *queue, struct objfile *file)
{
	vec_push(&queue->lines_unsent, objfile_ref(file));
	send_unsent_lines(queue);
}

void index_queue_flush(struct index_queue *queue)
{
	if (index_keeper_mend(&queue->keeper)) {
		vec_append(&queue->unsent, queue->sent.items, queue->sent.len);
		vec_append(&queue->lines_unsent, queue->lines_sent.items, queue->lines_sent.len);
		queue->sent.len = queue->lines_sent.len = 0;
	}
	send_unsent(queue);
	send_unsent_lines(queue);
	index_keeper_expect(&queue->keeper,
			    index_queue_pending(queue) || index_queue_lines_pending(queue));
}

static struct objfile *take_sent(struct objfile **sent, size_t *count, uint64_t request_id)
{
	for (size_t i = 0; i < *count; i++) {
		struct objfile *file = sent[i];

		if (file->request_id == request_id) {
			sent[i] = sent[--*count];
			return file;
		}
	}
	return NULL;
}

struct objfile *index_queue_take(struct index_queue *queue, uint64_t request_id)
{
	return take_sent(queue->sent.items, &queue->sent.len, request_id);
}

struct objfile *index_queue_take_lines(struct index_queue *queue, uint64_t request_id)
{
	return take_sent(queue->lines_sent.items, &queue->lines_sent.len, request_id);
}

size_t index_queue_pending(const struct index_queue *queue)
{
	return queue->sent.len + queue->unsent.len;
}

size_t index_queue_lines_pending(const struct index_queue *queue)
{
	return queue->lines_sent.len + queue->lines_unsent.len;
}
