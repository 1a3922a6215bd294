#include "profile/gzip.h"

#include <errno.h>
#include <libdeflate.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"
#include "base/reader.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define MAX_RATIO 1032 /* of deflate */
/* Profiles are mostly varints: higher levels take much longer for a few percent. */
#define COMPRESSION_LEVEL 1
#define STEP_BYTES ((size_t)64 << 10)

/* With this, zlib fails only on bad input. */
static void *allocate(void *opaque, unsigned int count, unsigned int size)
{
	return xreallocarray(NULL, count, size);
}

/* Gives zlib, which counts in 32 bits, its next piece of input and of room. */
static void refill(z_stream *z, const uint8_t *end, struct bytes *out)
{
	vec_reserve(out, STEP_BYTES);
	z->avail_in = (unsigned int)MIN((size_t)(end - z->next_in), STEP_BYTES);
	z->next_out = out->items + out->len;
	z->avail_out = STEP_BYTES;
}

bool gzip_detect(const void *data, size_t len)
{
	return len >= 2 && memcmp(data, "\x1f\x8b", 2) == 0;
}

void gzip_compress(const void *data, size_t len, struct bytes *out)
{
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);

	if (!compressor)
		abort(); /* as base/alloc.h does */

	size_t room = libdeflate_gzip_compress_bound(compressor, len);

	vec_reserve(out, room);
	out->len +=
		libdeflate_gzip_compress(compressor, data ?: "", len, out->items + out->len, room);
	libdeflate_free_compressor(compressor);
}

/* The usual file is one sound member, which ends with its size. zlib is slower, but takes any. */
static bool decompress_at_once(const uint8_t *data, size_t len, size_t limit, struct bytes *out)
{
	struct reader trailer = reader_of(data + len - MIN(len, 4), MIN(len, 4));
	size_t size = reader_u32(&trailer), used = 0;

	if (size > limit || size / MAX_RATIO > len)
		return false;

	struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();

	vec_reserve(out, size + 1);

	bool done = decompressor &&
		    libdeflate_gzip_decompress_ex(decompressor, data, len, out->items + out->len,
						  size, &used, NULL) == LIBDEFLATE_SUCCESS &&
		    used == len;

	libdeflate_free_decompressor(decompressor);
	out->len += done ? size : 0;
	return done;
}

static int inflate_all(z_stream *z, const uint8_t *data, size_t len, size_t limit,
		       struct bytes *out, struct error *err)
{
	const uint8_t *end = data + len;

	for (size_t start = out->len;;) {
		refill(z, end, out);

		int status = inflate(z, Z_NO_FLUSH);

		out->len += STEP_BYTES - z->avail_out;
		if (out->len - start > limit)
			return error_msg(err, -EFBIG,
					 "gzip data expands past the limit of %zu bytes", limit);
		if (status == Z_STREAM_END && z->next_in == end)
			return 0;
		if (status == Z_STREAM_END)
			status = inflateReset(z); /* another member follows */
		if (status == Z_BUF_ERROR)
			return error_msg(err, -EBADMSG, "gzip data is cut off at offset %zu", len);
		if (status != Z_OK)
			return error_msg(err, -EBADMSG, "gzip data is damaged at offset %td: %s",
					 z->next_in - data, z->msg ?: zError(status));
	}
}

int gzip_decompress(const void *data, size_t len, size_t limit, struct bytes *out,
		    struct error *err)
{
	z_stream z = { .next_in = data, .zalloc = allocate };

	if (decompress_at_once(data, len, limit, out))
		return 0;
	if (inflateInit2(&z, GZIP_WINDOW_BITS) != Z_OK)
		abort();

	int code = inflate_all(&z, data, len, limit, out, err);

	inflateEnd(&z);
	return code;
}
