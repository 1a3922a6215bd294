#include "objfile/files/file_identity.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"

#define WHOLE_LIMIT (4 << 20)
#define CHUNK (64 << 10)
#define END_SIZE (256 << 10) /* the head holds the build-id, the tail the section headers */
#define NR_SAMPLES 32
#define SAMPLE_SIZE 4096

struct hasher {
	int fd, code;
	XXH128_hash_t sum;
	uint8_t chunk[CHUNK];
};

static void mix(struct hasher *hasher, const void *data, size_t len)
{
	XXH128_hash_t pair[] = { hasher->sum, XXH3_128bits(data, len) };

	hasher->sum = XXH3_128bits(pair, sizeof(pair));
}

static void mix_range(struct hasher *hasher, off_t start, off_t size)
{
	for (off_t done = 0; done < size && !hasher->code; done += CHUNK) {
		size_t len = (size_t)MIN(size - done, CHUNK);
		ssize_t got = pread(hasher->fd, hasher->chunk, len, start + done);

		if (got == (ssize_t)len)
			mix(hasher, hasher->chunk, len);
		else
			hasher->code = got < 0 ? -errno : -ESTALE;
	}
}

int file_identity_read(int fd, const struct stat *st, struct file_identity *out, struct error *err)
{
	AUTO(free) struct hasher *hasher = xcalloc(1, sizeof(*hasher));
	bool whole = st->st_size <= WHOLE_LIMIT;
	/*
	 * The owner keeps one user's look-alike from standing in for another's file. The time
	 * catches a change that falls between the samples.
	 */
	uint64_t facts[] = { (uint64_t)st->st_size, st->st_uid,
			     whole ? 0 : timespec_to_ns(st->st_mtim) };

	hasher->fd = fd;
	mix(hasher, facts, sizeof(facts));
	if (whole) {
		mix_range(hasher, 0, st->st_size);
	} else {
		off_t stride = st->st_size / (NR_SAMPLES + 1) / SAMPLE_SIZE * SAMPLE_SIZE;

		mix_range(hasher, 0, END_SIZE);
		for (int i = 1; i <= NR_SAMPLES; i++)
			mix_range(hasher, i * stride, SAMPLE_SIZE);
		mix_range(hasher, st->st_size - END_SIZE, END_SIZE);
	}
	if (hasher->code)
		return error_set(err, hasher->code, "read file");
	*out = (struct file_identity){ hasher->sum.low64, hasher->sum.high64 };
	return 0;
}

struct file_identity file_identity_combine(struct file_identity first, struct file_identity second)
{
	struct file_identity pair[] = { first, second };
	XXH128_hash_t sum = XXH3_128bits(pair, sizeof(pair));

	return (struct file_identity){ sum.low64, sum.high64 };
}
