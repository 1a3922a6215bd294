/* Swift's mangled names. */
#include "base/alloc.h"
#include "symbolizer/demangle/swift.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(free) char *name = xstrndup((const char *)data, size);
	AUTO(free) char *text = swift_demangle(name);

	fuzz_touch(text ?: "");
}

void fuzz_seeds(void)
{
	fuzz_seed_text("$s3App9FileStoreC04loadB03keySiSS_tFyycfU0_TA");
	fuzz_seed_text("$s3AppAAVyxGSQAASQRzlSQ2eeoiySbx_xtFZTW");
	fuzz_seed_text("$sSS3AppE2eeoi4_ABCLLySbSS_SStFZTf4nn_n");
}
