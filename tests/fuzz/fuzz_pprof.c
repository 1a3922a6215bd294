/* A pprof file. Whatever is accepted must survive being written and read again. */
#include "profile/pprof/pprof.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/sample_profile.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(profile) struct profile *profile = NULL;
	AUTO(profile) struct profile *again = NULL;
	AUTO(bytes) struct bytes out = { 0 };
	struct error err;

	if (pprof_decode(data, size, &profile, &err) < 0)
		return;
	pprof_encode(profile, &out);
	FUZZ_CHECK(pprof_decode(out.items, out.len, &again, &err) == 0);
}

void fuzz_seeds(void)
{
	AUTO(profile) struct profile *profile = sample_profile_new(PROFILE_CPU, 1);
	AUTO(bytes) struct bytes out = { 0 };

	pprof_serialize(profile, &out);
	fuzz_seed(out.items, out.len);

	/* One more string, and drop_frames (field 7) set to it. */
	static const char pattern[] = "\x32\x10"
				      "f\\d*|(?:[a-z_]+)";

	vec_append(&out, pattern, strlen(pattern));
	vec_append(&out, ((uint8_t[]){ 7 << 3, (uint8_t)interner_count(&profile->strings) }), 2);
	fuzz_seed(out.items, out.len);
	out.len = 0;
	pprof_encode(profile, &out);
	fuzz_seed(out.items, out.len);
}
