/* The records of INDEX_SOURCE, which a parser that was taken over could fill with anything. */
#include "objfile/index/source_lookup.h"
#include "tests/fuzz/fuzz.h"

#define CODE_SIZE 64

void fuzz_one(const uint8_t *data, size_t size)
{
	struct index_source_block block = { .size = CODE_SIZE, .rows = size ? data[0] : 0 };
	struct source_view view = { reader_of(data, size), &block, 1 };

	for (uint64_t at = 0; at <= CODE_SIZE; at += 4) {
		struct index_frame frames[2];
		size_t count = source_lookup(view, at, frames, ARRAY_SIZE(frames));

		FUZZ_CHECK(count <= ARRAY_SIZE(frames));
		for (size_t i = 0; i < count; i++) {
			fuzz_touch(frames[i].name);
			fuzz_touch(frames[i].file);
		}
	}
}

void fuzz_seeds(void)
{
	static const uint8_t records[] = {
		9,			 /* where the rows are */
		'f', 0,			 /* 1: a string */
		1,   0,			 /* 3: a function */
		1,   2,	 1, 7,		 /* 5: a call inlined into it */
		35,  10, 2, 4, 33, 3, 2, /* 9: a row in the call, and one in the function */
	};

	fuzz_seed(records, sizeof(records));
}
