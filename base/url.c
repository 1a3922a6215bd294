#include "base/url.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"

#define DIGITS "0123456789"
#define HOST_CHARS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"

static int check_host(const char *host, const char *end, struct error *err)
{
	const char *at = host + strspn(host, HOST_CHARS);

	if (*host == '[') {
		at = host + 1 + strspn(host + 1, DIGITS "abcdefABCDEF:.");
		at = *at == ']' && at > host + 1 ? at + 1 : host;
	}
	if (at == host || (at != end && *at != ':'))
		return error_msg(err, -EINVAL, "it has no valid host name");
	if (at == end)
		return 0;

	unsigned long port = strtoul(at + 1, NULL, 10);

	if (at + 1 + strspn(at + 1, DIGITS) != end || port < 1 || port > 65535)
		return error_msg(err, -EINVAL, "its port is not a number from 1 to 65535");
	return 0;
}

int url_check(const char *url, struct error *err)
{
	if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
		return error_msg(err, -EINVAL, "it does not start with http:// or https://");
	for (const char *at = url; *at; at++)
		if ((uint8_t)*at <= ' ' || (uint8_t)*at >= 0x7f)
			return error_msg(err, -EINVAL,
					 "it has a space, or a character that is not ASCII");
	if (strpbrk(url, "?#"))
		return error_msg(err, -EINVAL, "it has a '?' or '#', which a base address cannot");

	const char *authority = strchr(url, ':') + 3;
	const char *end = strchrnul(authority, '/');
	const char *at_sign = memchr(authority, '@', (size_t)(end - authority));

	return check_host(at_sign ? at_sign + 1 : authority, end, err);
}

char *url_redact(const char *url)
{
	const char *separator = strstr(url, "://");
	const char *at_sign = strrchr(url, '@');
	const char *authority =
		separator && (!at_sign || separator < at_sign) ? separator + 3 : url;
	const char *host = at_sign ? at_sign + 1 : authority;
	size_t len = strcspn(host, "?#");

	return xasprintf("%.*s%s%.*s%s", (int)(authority - url), url, at_sign ? "***@" : "",
			 (int)(host[len] ? len + 1 : len), host, host[len] ? "***" : "");
}

char *url_percent_encode(const char *text)
{
	char *encoded = xmalloc(3 * strlen(text) + 1), *to = encoded;

	for (; *text; text++) {
		if (isalnum((unsigned char)*text) || strchr("_.-", *text))
			*to++ = *text;
		else
			to += sprintf(to, "%%%02X", (uint8_t)*text);
	}
	*to = '\0';
	return encoded;
}

void url_percent_decode(char *text)
{
	char *to = text;

	for (const char *at = text; *at; at++) {
		if (*at == '%' && isxdigit((unsigned char)at[1]) &&
		    isxdigit((unsigned char)at[2])) {
			*to++ = (char)strtoul((char[]){ at[1], at[2], '\0' }, NULL, 16);
			at += 2;
		} else {
			*to++ = *at;
		}
	}
	*to = '\0';
}
