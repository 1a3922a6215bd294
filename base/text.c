#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

#define BLANKS " \t\r\n"

size_t utf8_char_len(const char *text, size_t len)
{
	const uint8_t *s = (const uint8_t *)text;

	if (s[0] < 0x80)
		return 1;
	if (s[0] < 0xc2 || s[0] > 0xf4)
		return 0;

	size_t need = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
	/* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
	uint8_t low = s[0] == 0xe0 ? 0xa0 : s[0] == 0xf0 ? 0x90 : 0x80;
	uint8_t high = s[0] == 0xed ? 0x9f : s[0] == 0xf4 ? 0x8f : 0xbf;

	if (len < need || s[1] < low || s[1] > high)
		return 0;
	for (size_t i = 2; i < need; i++)
		if ((s[i] & 0xc0) != 0x80)
			return 0;
	return need;
}

bool utf8_valid(const char *text, size_t len)
{
	for (size_t at = 0, n; at < len; at += n) {
		n = utf8_char_len(text + at, len - at);
		if (!n)
			return false;
	}
	return true;
}

char *utf8_repair(const char *text, size_t len)
{
	char *out = xreallocarray(NULL, len + 1, 3);
	char *end = out;

	for (size_t at = 0; at < len;) {
		size_t n = text[at] ? utf8_char_len(text + at, len - at) : 0;

		end = n ? mempcpy(end, text + at, n) : stpcpy(end, "\xef\xbf\xbd");
		at += n ? n : 1;
	}
	*end = '\0';
	return out;
}

static bool is_control(const uint8_t *s, size_t n)
{
	if (n == 1)
		return s[0] < 0x20 || s[0] == 0x7f;
	if (n == 2)
		return s[0] == 0xc2 && s[1] < 0xa0;
	/* U+2028 to U+202E and U+2066 to U+2069: line separators and direction overrides. */
	return s[0] == 0xe2 && ((s[1] == 0x80 && s[2] >= 0xa8 && s[2] <= 0xae) ||
				(s[1] == 0x81 && s[2] >= 0xa6 && s[2] <= 0xa9));
}

char *text_escape(char *out, size_t size, const char *text)
{
	size_t len = strlen(text), used = 0;

	for (size_t at = 0; at < len;) {
		size_t n = utf8_char_len(text + at, len - at);
		bool plain = n && !is_control((const uint8_t *)text + at, n);
		size_t width = plain ? n : 4;

		if (used + width >= size)
			break;
		if (plain)
			memcpy(out + used, text + at, n);
		else
			snprintf(out + used, 5, "\\x%02x", (uint8_t)text[at]);
		used += width;
		at += plain ? n : 1;
	}
	out[used] = '\0';
	return out;
}

char *text_bytes(char *out, size_t size, double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB" };
	size_t unit = 0;

	while (fabs(bytes) >= 1024 && unit + 1 < ARRAY_SIZE(units)) {
		bytes /= 1024;
		unit++;
	}
	snprintf(out, size, "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
	return out;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t len = strlen(text), suffix_len = strlen(suffix);

	return len >= suffix_len && strcmp(text + len - suffix_len, suffix) == 0;
}

const char *text_basename(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

char *text_trim(char *text)
{
	text += strspn(text, BLANKS);
	for (size_t len = strlen(text); len && strchr(BLANKS, text[len - 1]); len--)
		text[len - 1] = '\0';
	return text;
}

char *text_unquote(char *text)
{
	size_t len = strlen(text);

	if (len < 2 || *text != '"' || text[len - 1] != '"')
		return text;
	text[len - 1] = '\0';
	return text + 1;
}

bool text_split_test(char *text, char **key, char **value, bool *negated)
{
	char *equals = strchr(text, '=');

	if (!equals)
		return false;
	*negated = equals > text && equals[-1] == '!';
	*value = text_unquote(text_trim(equals + 1 + (equals[1] == '=')));
	equals[-*negated] = '\0';
	*key = text_trim(text);
	return true;
}

char *utf8_put(char *out, uint64_t c)
{
	if (!c || c > 0x10ffff || (c >= 0xd800 && c < 0xe000))
		c = 0xfffd;

	int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);

	*out++ = (char)((more ? 0xff80 >> more : 0) | c >> 6 * more);
	while (more--)
		*out++ = (char)(0x80 | (c >> 6 * more & 0x3f));
	return out;
}
