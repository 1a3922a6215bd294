/* Strings for JSON that is written piece by piece, not built as a tree. jansson escapes them. */
#pragma once

#include "base/vec.h"

/* Appends @text to @out, quoted and escaped, with no NUL. Ill-formed UTF-8 becomes U+FFFD. */
void json_text_put(struct bytes *out, const char *text, size_t len);
