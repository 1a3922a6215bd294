/* The requests that wait for the indexing helper, and those that it has yet to answer. */
#pragma once

#include "base/vec.h"
#include "objfile/index_keeper.h"
#include "objfile/objfile.h"

struct index_queue {
	struct index_keeper keeper;
	VEC(struct objfile *) unsent; /* oldest first */
	VEC(struct objfile *) sent;
	VEC(struct objfile *) lines_unsent; /* these two hold references */
	VEC(struct objfile *) lines_sent;
	size_t max_sent;
	bool lines_awaited; /* so many are asked for at once */
	uint64_t last_request_id;
};

/* Stops the helper, and drops every request. */
void index_queue_stop(struct index_queue *queue);

/* False if the queue is full. What cannot be sent now waits for a flush. */
bool index_queue_add(struct index_queue *queue, struct objfile *file);
/* For a file that was just taken, so there is room. It waits for a flush. */
void index_queue_add_again(struct index_queue *queue, struct objfile *file);
/* @file must be ready. */
void index_queue_add_lines(struct index_queue *queue, struct objfile *file);
/* Sends what replies have made room for, and all that a new helper has yet to hear of. */
void index_queue_flush(struct index_queue *queue);

/* The file that a reply is about, or NULL if it answers no request of this kind. */
struct objfile *index_queue_take(struct index_queue *queue, uint64_t request_id);
/* Likewise. The caller gets the queue's reference. */
struct objfile *index_queue_take_lines(struct index_queue *queue, uint64_t request_id);

size_t index_queue_pending(const struct index_queue *queue);
size_t index_queue_lines_pending(const struct index_queue *queue);
