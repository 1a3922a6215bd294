/* Base64 with the standard alphabet and padding, as in RFC 4648, by glibc's libresolv. */
#pragma once

#include "base/vec.h"

/* Appends to @out, with no NUL. */
void base64_encode(const void *data, size_t len, struct bytes *out);
/* Writes a string to @out. False if @text is malformed, or needs more than @size bytes. */
MUST_CHECK bool base64_decode_text(const char *text, char *out, size_t size);
