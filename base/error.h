/*
 * An error for the program (a negative errno) and for the person (one line). Each layer adds what
 * it was doing; the layer that retries, skips or exits logs it once.
 */
#pragma once

#include "base/compiler.h"

struct error {
	int code; /* negative errno */
	char text[1024];
};

PRINTF_LIKE(4, 5)
void error_format(struct error *err, int code, bool with_strerror, const char *fmt, ...);
PRINTF_LIKE(2, 3) void error_prepend(struct error *err, const char *fmt, ...);
PRINTF_LIKE(2, 3) void error_append(struct error *err, const char *fmt, ...);

/* Always negative, in a way that the compiler and the analyzer can see. */
static inline int error_code(const struct error *err)
{
	return err->code < 0 ? err->code : -1;
}

/* Each of these evaluates to the error's code. */

/* "<message>: <strerror>" */
#define error_set(err, code, ...) (error_format(err, code, true, __VA_ARGS__), error_code(err))
/* "<message>", for a cause that errno's words would not explain. */
#define error_msg(err, code, ...) (error_format(err, code, false, __VA_ARGS__), error_code(err))
/* "<message>: <text so far>" */
#define error_wrap(err, ...) (error_prepend(err, __VA_ARGS__), error_code(err))
/* "<text so far>; <remedy>" */
#define error_remedy(err, ...) (error_append(err, __VA_ARGS__), error_code(err))
