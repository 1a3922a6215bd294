/*
 * Cuts the objects at one depth out of JSON that arrives in pieces, so that a long list is never in
 * memory whole. It only counts brackets: whoever parses the objects finds any other fault.
 */
#pragma once

#include "base/vec.h"

/* The API server takes no object over 3 MiB. */
#define JSON_STREAM_MAX_BYTES ((size_t)4 << 20)

/* Set the first three; the rest start as zeroes. */
struct json_stream {
	size_t cut_depth; /* 0 for a sequence of objects, 2 for those in an array in an object */
	void (*take)(void *ctx, const char *text, size_t len);
	void *ctx;

	struct bytes frame; /* all that lies around the objects, with null in place of each */
	struct bytes object;
	size_t depth;
	bool in_string, escaped;
};

/* False if an object, or the frame, is over the limit. */
MUST_CHECK bool json_stream_feed(struct json_stream *stream, const char *data, size_t len);
void json_stream_fini(struct json_stream *stream);

static inline void cleanup_json_stream(struct json_stream *stream)
{
	json_stream_fini(stream);
}
