/*
 * The reading end of the BPF ring buffer. Closing a window needs its positions, which libbpf's
 * reader keeps to itself.
 */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/vec.h"

struct ring {
	int fd; /* borrowed; readable while records wait */
	size_t size;
	uint64_t *consumed;
	const uint64_t *produced;
	const uint8_t *data;

	/* See ring_start_spilling(). While the thread runs, the rest of the ring is its alone. */
	bool is_spilling;
	pthread_t spiller;
	int stop_fd;
	struct bytes spilled; /* records, each after its length in a word of 8 bytes */
};

MUST_CHECK int ring_init(struct ring *ring, int map_fd, size_t size, struct error *err);
void ring_fini(struct ring *ring); /* accepts all zeroes */

/*
 * For when the reader will be busy for a while. A thread moves records to memory, up to a limit, so
 * that the ring does not fill. The next ring_read() ends that, and takes those records first.
 */
void ring_start_spilling(struct ring *ring);
/* The same without a thread, for a reader that calls it often. Not from within ring_read(). */
void ring_make_room(struct ring *ring);
/* The position after every record that has been begun. */
uint64_t ring_end(const struct ring *ring);
/* Reads up to position @end. False if it had to stop at a record that is still being written. */
bool ring_read(struct ring *ring, uint64_t end,
	       void (*take)(void *ctx, const void *data, size_t len), void *ctx);
