#include "store/stored_window.h"

#include <fcntl.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"
#include "profile/lives.h"
#include "profile/pprof/gzip.h"
#include "profile/pprof/pprof.h"
#include "store/digest.h"

#define MAGIC "SMOLDWIN"
#define MAGIC_LEN 8
#define HEADER_LEN (MAGIC_LEN + 4 + 8 + 8)
#define CHECKSUM_LEN 4
#define MAX_DIGEST_BYTES ((size_t)64 << 20)
/* To send or merge a window takes about this many times the bytes of its file. */
#define EXPANSION 30
#define MAX_FILE_BYTES ((size_t)256 << 20)

enum record_type {
	RECORD_LABEL = 1,
	RECORD_PROFILE = 2,
	RECORD_LIVES = 3,
	RECORD_DIGEST = 4, /* always the first */
};

void stored_window_add_profiles(struct stored_window *window, struct profile *const *profiles,
				size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!profiles[i])
			continue;
		window->time_ns = profiles[i]->time_ns;
		window->duration_ns = profiles[i]->duration_ns;
		vec_push(&window->profiles, profiles[i]);
	}
}

static void put_uint(struct bytes *out, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		vec_push(out, (uint8_t)(value >> (8 * i)));
}

static void put_record(struct bytes *out, enum record_type type, const char *name, const void *data,
		       size_t len)
{
	put_uint(out, type, 4);
	put_uint(out, strlen(name) + 1 + len, 4);
	vec_append(out, name, strlen(name) + 1);
	vec_append(out, data, len);
}

static void put_profile(struct bytes *out, enum record_type type, enum profile_kind kind,
			const struct profile *profile)
{
	AUTO(bytes) struct bytes pprof = { 0 };

	pprof_encode(profile, &pprof);
	put_record(out, type, kind == PROFILE_OTHER ? "" : profile_kinds[kind].name, pprof.items,
		   pprof.len);
}

static void put_digest(struct bytes *out, const struct stored_window *window)
{
	AUTO(bytes) struct bytes plain = {}, packed = {};

	digest_make(window, NULL, NULL, &plain);
	gzip_compress(plain.items, plain.len, &packed);
	put_record(out, RECORD_DIGEST, "", packed.items, packed.len);
}

void stored_window_encode(const struct stored_window *window, struct bytes *out)
{
	size_t start = out->len;

	vec_append(out, MAGIC, MAGIC_LEN);
	put_uint(out, WINDOW_FORMAT_VERSION, 4);
	put_uint(out, window->time_ns, 8);
	put_uint(out, window->duration_ns, 8);
	put_digest(out, window);
	vec_for_each(label, &window->labels)
		put_record(out, RECORD_LABEL, label->key, label->value, strlen(label->value));
	vec_for_each(profile, &window->profiles) {
		put_profile(out, RECORD_PROFILE, (*profile)->kind, *profile);
		if ((*profile)->lives)
			put_profile(out, RECORD_LIVES, (*profile)->kind, (*profile)->lives);
	}
	put_uint(out, crc32_z(0, out->items + start, out->len - start), CHECKSUM_LEN);
}

/* Takes @lives, which belong to the profile before them. */
static void attach_lives(struct stored_window *window, struct profile *lives)
{
	struct profile *last =
		window->profiles.len ? window->profiles.items[window->profiles.len - 1] : NULL;

	if (last && !last->lives && lives->types.len == NR_LIFE_TYPES)
		last->lives = lives;
	else
		profile_free(lives);
}

static int read_record(struct reader *file, struct stored_window *window, struct error *err)
{
	uint32_t type = reader_u32(file);
	struct reader record = reader_sub(file, reader_u32(file));

	if (!file->failed && (type < RECORD_LABEL || type > RECORD_LIVES))
		return 0;

	const char *name = reader_str(&record);
	size_t len = reader_left(&record);
	const uint8_t *data = reader_take(&record, len);

	if (!name || !data)
		return error_msg(err, -EBADMSG, "the record is cut off");
	if (type == RECORD_LABEL) {
		AUTO(free) char *value = xstrndup((const char *)data, len);

		labels_set(&window->labels, name, value);
		return 0;
	}

	struct profile *profile = NULL;

	if (pprof_decode(data, len, &profile, err) < 0)
		return error_code(err);
	if (type == RECORD_LIVES)
		attach_lives(window, profile);
	else
		vec_push(&window->profiles, profile);
	return 0;
}

bool stored_window_has_room(uint64_t file_bytes)
{
	return memory_has_room(MEMORY_FOR_WORK, EXPANSION * file_bytes);
}

int stored_window_decode(const void *data, size_t len, struct stored_window *window,
			 struct error *err)
{
	struct reader whole = reader_of(data, len);
	struct reader file = reader_sub(&whole, len - MIN(len, CHECKSUM_LEN));
	const uint8_t *magic = reader_take(&file, MAGIC_LEN);
	uint32_t version = reader_u32(&file);

	if (file.failed || memcmp(magic, MAGIC, MAGIC_LEN) != 0)
		return error_msg(err, -EBADMSG, "not a window file, or one that is cut off");
	if (reader_u32(&whole) != crc32_z(0, file.data, file.len))
		return error_msg(err, -EBADMSG,
				 "the checksum is wrong: the file is damaged or cut off");
	if (version != WINDOW_FORMAT_VERSION)
		return error_msg(
			err, -ENOTSUP,
			"it is in format %u, and this smolder reads format %d; upgrade smolder",
			version, WINDOW_FORMAT_VERSION);
	if (!stored_window_has_room(len))
		return error_msg(err, -ENOMEM,
				 "there is no room to read its %zu bytes; raise --memory-limit",
				 len);
	window->time_ns = reader_u64(&file);
	window->duration_ns = reader_u64(&file);
	if (file.failed)
		return error_msg(err, -EBADMSG, "the header is cut off");
	while (reader_left(&file)) {
		size_t offset = file.pos;

		if (read_record(&file, window, err) < 0)
			return error_wrap(err, "record at offset %zu", offset);
	}
	return 0;
}

int stored_window_read(int dir_fd, const char *name, struct stored_window *window,
		       struct error *err)
{
	AUTO(bytes) struct bytes data = { 0 };

	if (file_read(dir_fd, name, MAX_FILE_BYTES, &data, err) < 0)
		return error_code(err);
	return stored_window_decode(data.items, data.len, window, err) < 0 ?
		       error_wrap(err, "%s", name) :
		       0;
}

/* The file's checksum is not read, since gzip has one of its own. */
bool stored_window_read_digest(int dir_fd, const char *name, struct bytes *out)
{
	AUTO(fd) int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	uint8_t start[HEADER_LEN + 4 + 4 + 1];
	struct reader r = reader_of(start, sizeof(start));
	struct error ignored;

	if (fd < 0 || read(fd, start, sizeof(start)) != sizeof(start) ||
	    !stored_window_detect(reader_take(&r, MAGIC_LEN), MAGIC_LEN) ||
	    reader_u32(&r) != WINDOW_FORMAT_VERSION)
		return false;
	reader_seek(&r, HEADER_LEN);

	uint32_t type = reader_u32(&r), len = reader_u32(&r) - 1;

	if (type != RECORD_DIGEST || len > MAX_DIGEST_BYTES)
		return false;

	AUTO(free) void *packed = xmalloc(len + 1);

	if (read(fd, packed, len) == (ssize_t)len &&
	    gzip_decompress(packed, len, MAX_DIGEST_BYTES, out, &ignored) == 0)
		return true;
	out->len = 0;
	return false;
}

bool stored_window_detect(const void *data, size_t len)
{
	return len >= MAGIC_LEN && memcmp(data, MAGIC, MAGIC_LEN) == 0;
}

void stored_window_fini(struct stored_window *window)
{
	vec_for_each(profile, &window->profiles)
		profile_free(*profile);
	vec_fini(&window->profiles);
	labels_fini(&window->labels);
}
