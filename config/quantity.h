/* Numbers, sizes and durations, as people write them. */
#pragma once

#include "base/compiler.h"

enum quantity {
	QUANTITY_NUMBER,   /* 99 */
	QUANTITY_SIZE,	   /* 4096, 512KiB, 1.5 GB; K, M, G and T alone are powers of 1024 */
	QUANTITY_DURATION, /* 500ms, 1.5s, 1h30m, 2 days; in nanoseconds */
	QUANTITY_SHARE,	   /* 5%, 0.5%, off; in millionths, and 0 for off */
};

#define QUANTITY_TEXT_SIZE 32

/* False if @text is malformed. A value that does not fit becomes UINT64_MAX. */
MUST_CHECK bool quantity_parse(enum quantity quantity, const char *text, uint64_t *value);
/* In the largest unit that is exact, so it parses back to @value. Returns @out. */
char *quantity_format(enum quantity quantity, uint64_t value, char out[QUANTITY_TEXT_SIZE]);
