/* Text for a page or a picture. Each function appends to @out, with no NUL. */
#pragma once

#include "base/vec.h"

PRINTF_LIKE(2, 3) void flame_printf(struct bytes *out, const char *fmt, ...);
/* These two take any text, show its control characters as \xNN, and cut it with an ellipsis. */

/* A JSON string, with its quotes, that cannot end a script element or start a comment in one. */
void flame_put_json(struct bytes *out, const char *text);
/*
 * The content of an XML element or of an attribute in double quotes, of at most @most_chars
 * characters.
 */
void flame_put_xml(struct bytes *out, const char *text, size_t most_chars);
