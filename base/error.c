#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *err, const char *text)
{
	size_t used = strlen(err->text);
	size_t len = strnlen(text, sizeof(err->text) - used - 1);

	memcpy(err->text + used, text, len);
	err->text[used + len] = '\0';
}

void error_format(struct error *err, int code, bool with_strerror, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(err->text, sizeof(err->text), fmt, args);
	va_end(args);
	err->code = code < 0 ? code : -EIO;
	if (with_strerror) {
		char buf[128];

		append(err, ": ");
		append(err, strerror_r(-err->code, buf, sizeof(buf)));
	}
}

void error_prepend(struct error *err, const char *fmt, ...)
{
	struct error inner = *err;
	va_list args;

	va_start(args, fmt);
	vsnprintf(err->text, sizeof(err->text), fmt, args);
	va_end(args);
	append(err, ": ");
	append(err, inner.text);
}

void error_append(struct error *err, const char *fmt, ...)
{
	char remedy[sizeof(err->text)];
	va_list args;

	va_start(args, fmt);
	vsnprintf(remedy, sizeof(remedy), fmt, args);
	va_end(args);
	append(err, "; ");
	append(err, remedy);
}
