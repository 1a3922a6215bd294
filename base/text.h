/* Text that came from outside: repairing it, and showing it without letting it act. */
#pragma once

#include "base/compiler.h"

/* Length of the well-formed UTF-8 character at @text, or 0. @len must not be 0. */
size_t utf8_char_len(const char *text, size_t len);
#define UTF8_MAX_CHAR 4

/* Writes the code point @c, or U+FFFD for NUL and what is no character. Returns the end. */
char *utf8_put(char *out, uint64_t c);
bool utf8_valid(const char *text, size_t len);
/* A NUL-terminated copy with U+FFFD for each NUL or ill-formed byte. The caller frees it. */
MUST_CHECK char *utf8_repair(const char *text, size_t len);
/*
 * Copies @text to @out with control characters, direction overrides and ill-formed bytes written
 * as \xNN, so that it is one inert line on a terminal or in a log. Cuts between characters if
 * @size is too small. Returns @out.
 */
char *text_escape(char *out, size_t size, const char *text);
/* "1.5 MiB". Returns @out. */
char *text_bytes(char *out, size_t size, double bytes);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* What follows the last '/'. */
const char *text_basename(const char *path);
/* These cut @text in place, and return where it now starts. */
char *text_trim(char *text);
char *text_unquote(char *text); /* if it is in double quotes */
/* Cuts "KEY=VALUE", "KEY==VALUE" or "KEY!=VALUE" in place. False if it has no '='. */
bool text_split_test(char *text, char **key, char **value, bool *negated);
