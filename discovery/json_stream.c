#include "discovery/json_stream.h"

static void follow(struct json_stream *stream, char c)
{
	if (stream->escaped)
		stream->escaped = false;
	else if (stream->in_string && c == '\\')
		stream->escaped = true;
	else if (c == '"')
		stream->in_string = !stream->in_string;
	else if (!stream->in_string && (c == '{' || c == '['))
		stream->depth++;
	else if (!stream->in_string && (c == '}' || c == ']') && stream->depth)
		stream->depth--;
}

bool json_stream_feed(struct json_stream *stream, const char *data, size_t len)
{
	for (const char *at = data; at < data + len; at++) {
		bool in_object = stream->object.len || (*at == '{' && !stream->in_string &&
							stream->depth == stream->cut_depth);

		follow(stream, *at);
		if (in_object)
			vec_push(&stream->object, (uint8_t)*at);
		else if (stream->cut_depth)
			vec_push(&stream->frame, (uint8_t)*at);
		if (MAX(stream->object.len, stream->frame.len) > JSON_STREAM_MAX_BYTES)
			return false;
		if (!in_object || stream->depth > stream->cut_depth)
			continue;
		stream->take(stream->ctx, (const char *)stream->object.items, stream->object.len);
		vec_fini(&stream->object);
		if (stream->cut_depth)
			vec_append(&stream->frame, "null", strlen("null"));
	}
	return true;
}

void json_stream_fini(struct json_stream *stream)
{
	vec_fini(&stream->frame);
	vec_fini(&stream->object);
}
