/* A stored window. The input lacks the checksum, or no mutation would get past it. */
#include <zlib.h>

#include "store/stored_window.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/sample_profile.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(stored_window) struct stored_window window = { 0 };
	AUTO(bytes) struct bytes file = { 0 };
	uint32_t checksum = (uint32_t)crc32_z(0, data, size);
	struct error err;

	vec_append(&file, data, size);
	vec_append(&file, &checksum, sizeof(checksum));
	if (stored_window_decode(file.items, file.len, &window, &err) < 0)
		fuzz_touch(err.text);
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
}
