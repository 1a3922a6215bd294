#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

static int failure_status; /* 0 to abort */

void alloc_exit_on_failure(int status)
{
	failure_status = status;
}

void alloc_fail(void)
{
	if (failure_status) {
		fputs("smolder: error: out of memory; read fewer files or a shorter range\n",
		      stderr);
		_exit(failure_status);
	}
	fputs("smolder: out of memory\n", stderr);
	abort();
}

static void *checked(void *memory)
{
	if (!memory)
		alloc_fail();
	memory_note_allocation(memory);
	return memory;
}

void *xmalloc(size_t size)
{
	return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

void *xmemdup(const void *data, size_t size)
{
	void *copy = xmalloc(size);

	return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
	return checked(strdup(text));
}

char *xstrndup(const char *text, size_t max_len)
{
	return checked(strndup(text, max_len));
}

char *xasprintf(const char *fmt, ...)
{
	char *text = NULL;
	va_list args;

	va_start(args, fmt);
	int len = vasprintf(&text, fmt, args);
	va_end(args);
	return checked(len < 0 ? NULL : text);
}
