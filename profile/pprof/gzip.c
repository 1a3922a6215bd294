#include "profile/pprof/gzip.h"

#include <errno.h>
#include <libdeflate.h>

#include "base/alloc.h"
#include "base/reader.h"

#define MAX_RATIO 1032 /* of deflate */
#define USUAL_RATIO 4
/* Profiles are mostly varints: higher levels take much longer for a few percent. */
#define COMPRESSION_LEVEL 1

bool gzip_detect(const void *data, size_t len)
{
	return len >= 2 && memcmp(data, "\x1f\x8b", 2) == 0;
}

void gzip_compress(const void *data, size_t len, struct bytes *out)
{
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);

	if (!compressor)
		alloc_fail();

	size_t room = libdeflate_gzip_compress_bound(compressor, len);

	vec_reserve(out, room);
	out->len +=
		libdeflate_gzip_compress(compressor, data ?: "", len, out->items + out->len, room);
	libdeflate_free_compressor(compressor);
}

/* A member ends with its size, and the usual file is one member. */
static size_t likely_size(const uint8_t *data, size_t len, size_t limit)
{
	struct reader trailer = reader_of(data + len - MIN(len, 4), MIN(len, 4));
	size_t size = reader_u32(&trailer);

	return size <= limit && size / MAX_RATIO <= len ? size : len * USUAL_RATIO;
}

/* libdeflate does not stream, so a member that outgrows its room is read again with twice that. */
static int read_members(struct libdeflate_decompressor *decompressor, const uint8_t *data,
			size_t len, size_t limit, struct bytes *out, struct error *err)
{
	size_t start = out->len, room = MIN(likely_size(data, len, limit), limit), at = 0;

	do {
		size_t left = room - (out->len - start), used, made;

		vec_reserve(out, left + 1);

		enum libdeflate_result result =
			libdeflate_gzip_decompress_ex(decompressor, data + at, len - at,
						      out->items + out->len, left, &used, &made);

		if (result == LIBDEFLATE_SUCCESS) {
			at += used;
			out->len += made;
		} else if (result != LIBDEFLATE_INSUFFICIENT_SPACE) {
			return error_msg(
				err, -EBADMSG,
				"gzip data is cut off or damaged between offsets %zu and %zu", at,
				len);
		} else if (room == limit) {
			return error_msg(err, -EFBIG,
					 "gzip data expands past the limit of %zu bytes", limit);
		} else {
			room = MIN(MAX(2 * room, len * USUAL_RATIO), limit);
		}
	} while (at < len);
	return 0;
}

int gzip_decompress(const void *data, size_t len, size_t limit, struct bytes *out,
		    struct error *err)
{
	struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();

	if (!decompressor)
		alloc_fail();

	int code = read_members(decompressor, data, len, limit, out, err);

	libdeflate_free_decompressor(decompressor);
	return code;
}
