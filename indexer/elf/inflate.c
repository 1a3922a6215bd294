#include "indexer/elf/inflate.h"

#include <lzma.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#define CHUNK (256 << 10)
#define RELEASE_BYTES (8 << 20)
#define XZ_MEMORY (80 << 20) /* xz -9 needs 65 MiB */

struct decoder {
	z_stream zlib;
	ZSTD_DStream *zstd; /* NULL for zlib */
};

static void cleanup_decoder(struct decoder *decoder)
{
	inflateEnd(&decoder->zlib);
	ZSTD_freeDStream(decoder->zstd);
}

/* Returns how many bytes it wrote. Fails @in if that is damaged, or has no more to give. */
static size_t decode(struct decoder *decoder, struct reader *in, uint8_t *out, size_t room)
{
	ZSTD_inBuffer from = { in->data + in->pos, MIN(reader_left(in), CHUNK), 0 };
	ZSTD_outBuffer to = { out, room, 0 };
	bool damaged;

	if (decoder->zstd) {
		damaged = ZSTD_isError(ZSTD_decompressStream(decoder->zstd, &to, &from));
	} else {
		z_stream *z = &decoder->zlib;

		z->next_in = from.src;
		z->avail_in = (uInt)from.size;
		z->next_out = out;
		z->avail_out = (uInt)room;
		damaged = inflate(z, Z_NO_FLUSH) < 0;
		from.pos = from.size - z->avail_in;
		to.pos = room - z->avail_out;
	}
	reader_take(in, from.pos);
	in->failed |= damaged || (!from.pos && !to.pos);
	return to.pos;
}

int inflate_to_file(enum inflate_format format, const struct elf_file *file, struct reader in,
		    uint64_t size, int fd, struct error *err)
{
	AUTO(decoder) struct decoder decoder = { 0 };
	AUTO(free) uint8_t *chunk = xmalloc(CHUNK);

	if (format == INFLATE_ZSTD ? !(decoder.zstd = ZSTD_createDStream()) :
				     inflateInit(&decoder.zlib) != Z_OK)
		return error_set(err, -ENOMEM, "start");
	for (size_t released = 0; size;) {
		size_t len = decode(&decoder, &in, chunk, MIN(size, CHUNK));

		if (in.failed)
			return error_msg(err, -EBADMSG, "damaged near byte %zu", in.pos);

		int code = file_write_all(fd, chunk, len);

		if (code < 0)
			return error_set(err, code, "write scratch file");
		size -= len;
		if (in.pos - released > RELEASE_BYTES || !size) {
			elf_file_release(file);
			released = in.pos;
		}
	}
	return 0;
}

bool inflate_xz(struct reader in, size_t limit, struct bytes *out)
{
	lzma_stream xz = LZMA_STREAM_INIT;
	lzma_ret code = lzma_stream_decoder(&xz, XZ_MEMORY, 0);

	xz.next_in = in.data + in.pos;
	xz.avail_in = reader_left(&in);
	while (code == LZMA_OK && xz.total_out <= limit) {
		vec_reserve(out, CHUNK);
		xz.next_out = out->items + out->len;
		xz.avail_out = CHUNK;
		code = lzma_code(&xz, LZMA_FINISH);
		out->len += CHUNK - xz.avail_out;
	}

	bool whole = code == LZMA_STREAM_END && xz.total_out <= limit;

	lzma_end(&xz);
	return whole;
}
