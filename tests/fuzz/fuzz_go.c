/* Go's pclntab, through the whole indexer. */
#include "indexer/indexer.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/go_image.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(fd) int fd = fuzz_file(data, size);
	AUTO(index) struct index *index = NULL;
	struct index_frame frames[8];
	struct error err;

	if (indexer_build(fd, &index, &err) < 0)
		return;
	for (size_t at = GO_IMAGE_AT(code); at < sizeof(struct go_image); at++)
		for (size_t i = index_frames(index, at, frames, ARRAY_SIZE(frames)); i-- > 0;)
			fuzz_touch(frames[i].name);
}

void fuzz_seeds(void)
{
	for (int since_1_20 = 0; since_1_20 < 2; since_1_20++) {
		struct go_image image = go_image_make(since_1_20);

		fuzz_seed(&image, sizeof(image));
	}
}
