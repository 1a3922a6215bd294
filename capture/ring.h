/*
 * The reading end of the BPF ring buffer. Closing a window needs its positions, which libbpf's
 * reader keeps to itself.
 */
#pragma once

#include "base/error.h"

struct ring {
	int fd; /* borrowed; readable while records wait */
	size_t size;
	uint64_t *consumed;
	const uint64_t *produced;
	const uint8_t *data;
};

MUST_CHECK int ring_init(struct ring *ring, int map_fd, size_t size, struct error *err);
void ring_fini(struct ring *ring); /* accepts all zeroes */

/* The position after every record that has been begun. */
uint64_t ring_end(const struct ring *ring);
/* Reads up to position @end. False if it had to stop at a record that is still being written. */
bool ring_read(struct ring *ring, uint64_t end,
	       void (*take)(void *ctx, const void *data, size_t len), void *ctx);
