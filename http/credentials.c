#include "http/credentials.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/url.h"

#define MAX_SECRET_BYTES 16384
/* Starring out anything shorter would garble messages, and so give the secret away. */
#define MIN_HIDDEN_BYTES 4

static void add_secret(struct credentials *c, const char *secret)
{
	if (strlen(secret) >= MIN_HIDDEN_BYTES)
		vec_push(&c->secrets, xstrdup(secret));
}

/* @pair is "user:password". Returns it in base64, which the caller frees. */
static char *add_basic(struct credentials *c, const char *pair)
{
	struct bytes encoded = { 0 };

	base64_encode(pair, strlen(pair), &encoded);
	vec_push(&encoded, '\0');
	add_secret(c, (const char *)encoded.items);
	add_secret(c, strchr(pair, ':') + 1);
	return (char *)encoded.items;
}

/* libcurl sends these itself. @url may be NULL, or malformed. */
static void add_from_url(struct credentials *c, const char *url)
{
	const char *end = url ? strrchr(url, '@') : NULL;

	if (!end)
		return;

	const char *separator = strstr(url, "://");
	const char *start = separator && separator < end ? separator + 3 : url;
	AUTO(free) char *given = xstrndup(start, (size_t)(end - start));

	add_secret(c, given);
	url_percent_decode(given);

	AUTO(free) char *pair = xasprintf("%s%s", given, strchr(given, ':') ? "" : ":");

	free(add_basic(c, pair));
}

/* The one line of @path, without its ending. The caller frees *@out. */
static int read_secret(const char *what, const char *path, char **out, struct error *err)
{
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	AUTO(bytes) struct bytes text = { 0 };
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return error_set(err, -errno, "read the %s file %s", what, path);
	if (!S_ISREG(st.st_mode))
		return error_msg(err, -EINVAL, "the %s file %s is not a regular file", what, path);

	int code = file_read_fd(fd, MAX_SECRET_BYTES, &text);

	if (code < 0)
		return error_set(err, code, "read the %s file %s", what, path);
	while (text.len && (text.items[text.len - 1] == '\n' || text.items[text.len - 1] == '\r'))
		text.len--;
	if (!text.len)
		return error_msg(err, -EINVAL, "the %s file %s is empty", what, path);
	vec_for_each(byte, &text)
		if (iscntrl(*byte))
			return error_msg(err, -EINVAL, "the %s file %s is not one line of text",
					 what, path);
	*out = xstrndup((const char *)text.items, text.len);
	return 0;
}

static int load_authorization(const struct http_options *options, struct credentials *out,
			      struct error *err)
{
	AUTO(free) char *secret = NULL;

	if (options->token_file) {
		if (read_secret("token", options->token_file, &secret, err) < 0)
			return error_code(err);
		add_secret(out, secret);
		out->authorization = xasprintf("Authorization: Bearer %s", secret);
	} else if (options->user && options->password_file) {
		if (read_secret("password", options->password_file, &secret, err) < 0)
			return error_code(err);

		AUTO(free) char *pair = xasprintf("%s:%s", options->user, secret);
		AUTO(free) char *encoded = add_basic(out, pair);

		out->authorization = xasprintf("Authorization: Basic %s", encoded);
	}
	return 0;
}

int credentials_load(const struct http_options *options, const char *url, struct credentials *out,
		     struct error *err)
{
	/* libcurl quotes these if it cannot parse them. */
	static const char *const proxy_variables[] = { "http_proxy", "https_proxy", "HTTPS_PROXY",
						       "all_proxy", "ALL_PROXY" };

	if (load_authorization(options, out, err) < 0)
		return error_code(err);
	add_from_url(out, url);
	add_from_url(out, options->proxy);
	for (size_t i = 0; i < ARRAY_SIZE(proxy_variables); i++)
		add_from_url(out, getenv(proxy_variables[i]));
	vec_for_each(header, &options->headers) {
		const char *last_word = strrchr(header->value, ' ');

		add_secret(out, header->value);
		if (last_word)
			add_secret(out, last_word + 1);
	}
	return 0;
}

void credentials_hide(const struct credentials *credentials, char *text, size_t len, bool is_cut)
{
	/* Secrets may overlap, so each is looked for in the text as it came. */
	AUTO(free) char *original = xmemdup(text, len);

	vec_for_each(secret, &credentials->secrets) {
		size_t whole = strlen(*secret);

		for (size_t at = 0; at < len; at++) {
			size_t size = MIN(whole, len - at);

			if ((size == whole || is_cut) && memcmp(original + at, *secret, size) == 0)
				memset(text + at, '*', size);
		}
	}
}

void credentials_fini(struct credentials *credentials)
{
	vec_for_each(secret, &credentials->secrets)
		free(*secret);
	vec_fini(&credentials->secrets);
	free(TAKE(credentials->authorization));
}
