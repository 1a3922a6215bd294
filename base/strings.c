#include "base/strings.h"

#include "base/alloc.h"

void strings_add(struct strings *strings, const char *text)
{
	vec_push(strings, xstrdup(text));
}

void strings_add_all(struct strings *strings, const struct strings *from)
{
	vec_for_each(text, from)
		strings_add(strings, *text);
}

char *strings_join(const struct strings *strings, const char *separator)
{
	struct bytes joined = {};

	vec_for_each(text, strings) {
		vec_append(&joined, separator, text == strings->items ? 0 : strlen(separator));
		vec_append(&joined, *text, strlen(*text));
	}
	vec_push(&joined, '\0');
	return (char *)joined.items;
}

void strings_fini(struct strings *strings)
{
	vec_for_each(text, strings)
		free(*text);
	vec_fini(strings);
}
