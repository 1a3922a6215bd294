#include "report/flame/text.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/json_text.h"
#include "base/text.h"

#define MAX_JSON_CHARS 1000
/* Room for one character more than is ever shown, at 4 bytes each. */
#define ESCAPED_SIZE (4 * (MAX_JSON_CHARS + 2))
#define ELLIPSIS "\u2026"

void flame_printf(struct bytes *out, const char *fmt, ...)
{
	for (size_t room = 64;;) {
		va_list args;

		vec_reserve(out, room);
		va_start(args, fmt);

		size_t len = (size_t)vsnprintf((char *)out->items + out->len, room, fmt, args);

		va_end(args);
		if (len < room) {
			out->len += len;
			return;
		}
		room = len + 1;
	}
}

static const char *as_it_is(const char *c)
{
	return NULL;
}

static const char *in_xml(const char *c)
{
	/* These two are well-formed UTF-8, but XML has no way to write them. */
	if (text_starts_with(c, "\xef\xbf\xbe") || text_starts_with(c, "\xef\xbf\xbf"))
		return "\ufffd";
	return *c == '<' ? "&lt;" :
	       *c == '>' ? "&gt;" :
	       *c == '&' ? "&amp;" :
	       *c == '"' ? "&quot;" :
			   NULL;
}

static void put_text(struct bytes *out, const char *text, size_t most_chars,
		     const char *(*stand_in)(const char *c))
{
	char escaped[ESCAPED_SIZE];
	const char *at = text_escape(escaped, sizeof(escaped), text);

	for (size_t left = strlen(at), count = 1; left; count++) {
		size_t len = utf8_char_len(at, left);
		const char *other = stand_in(at);

		if (count >= MIN(most_chars, MAX_JSON_CHARS) && len < left) {
			flame_printf(out, ELLIPSIS);
			return;
		}
		vec_append(out, other ?: at, other ? strlen(other) : len);
		at += len;
		left -= len;
	}
}

void flame_put_json(struct bytes *out, const char *text)
{
	AUTO(bytes) struct bytes shown = {};
	AUTO(bytes) struct bytes quoted = {};

	put_text(&shown, text, MAX_JSON_CHARS, as_it_is);
	json_text_put(&quoted, (char *)shown.items ?: "", shown.len);
	vec_for_each(byte, &quoted) {
		if (*byte == '<')
			flame_printf(out, "\\u003c");
		else
			vec_push(out, *byte);
	}
}

void flame_put_xml(struct bytes *out, const char *text, size_t most_chars)
{
	put_text(out, text, most_chars, in_xml);
}
