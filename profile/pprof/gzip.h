/* gzip, in memory. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

bool gzip_detect(const void *data, size_t len);
/* Appends to @out. The same input always gives the same bytes. */
void gzip_compress(const void *data, size_t len, struct bytes *out);
/* Appends to @out. -EFBIG once the result passes @limit bytes. */
MUST_CHECK int gzip_decompress(const void *data, size_t len, size_t limit, struct bytes *out,
			       struct error *err);
