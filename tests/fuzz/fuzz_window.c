/* A stored window, or its digest. A window lacks its checksum, or no mutation would get past it. */
#include <zlib.h>

#include "store/digest.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/sample_profile.h"

static void begin(void *ctx, unsigned int measures)
{
}

static void touch_row(void *ctx, const struct digest_row *row)
{
	fuzz_touch(row->service);
	fuzz_touch(row->version);
	for (size_t i = 0; i < row->nr_functions; i++)
		fuzz_touch(row->functions[i].name);
}

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(stored_window) struct stored_window window = { 0 };
	AUTO(bytes) struct bytes file = { 0 };
	AUTO(bytes) struct bytes digest = { 0 };
	const struct digest_visitor visitor = { begin, touch_row };
	uint32_t checksum = (uint32_t)crc32_z(0, data, size);
	struct error err;

	vec_append(&file, data, size);
	vec_append(&file, &checksum, sizeof(checksum));
	if (stored_window_decode(file.items, file.len, &window, &err) < 0)
		fuzz_touch(err.text);
	digest_make(&window, NULL, NULL, &digest);
	if (!digest_read(digest.items, digest.len, &visitor))
		abort();
	fuzz_touch(digest_read(data, size, &visitor) ? "a digest" : "no digest");
}

void fuzz_seeds(void)
{
	AUTO(stored_window) struct stored_window window = { 0 };
	AUTO(bytes) struct bytes file = { 0 };
	struct profile *profile = sample_profile_new(PROFILE_CPU, 1);

	labels_set(&window.labels, "region", "north");
	stored_window_add_profiles(&window, &profile, 1);
	stored_window_encode(&window, &file);
	fuzz_seed(file.items, file.len - sizeof(uint32_t));
	file.len = 0;
	digest_make(&window, NULL, NULL, &file);
	fuzz_seed(file.items, file.len);
}
