/* Base64 with the standard alphabet and padding, as in RFC 4648. */
#pragma once

#include "base/vec.h"

/* Appends to @out, with no NUL. */
void base64_encode(const void *data, size_t len, struct bytes *out);
