#include "http/http_options.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define ALNUM "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define MAX_HEADER_BYTES 8192
#define MAX_TENANT_BYTES 150

/* The first few describe the body or the connection. The last would go to the server. */
static const char *const reserved_headers[] = {
	"Accept-Encoding", "Connect-Protocol-Version",
	"Connection",	   "Content-Encoding",
	"Content-Length",  "Content-Type",
	"Expect",	   "Transfer-Encoding",
	"Upgrade",	   "Proxy-Authorization",
};

static bool has_control(const char *text)
{
	for (; *text; text++)
		if (iscntrl((unsigned char)*text))
			return true;
	return false;
}

static const struct label *find_header(const struct labels *headers, const char *name)
{
	vec_for_each(header, headers)
		if (strcasecmp(header->key, name) == 0)
			return header;
	return NULL;
}

int http_options_parse_header(const char *text, struct labels *headers, struct error *err)
{
	size_t len = strspn(text, ALNUM "!#$%&'*+-.^_`|~");

	if (!len || text[len] != ':')
		return error_msg(err, -EINVAL,
				 "this is not a header; write NAME: VALUE, as in 'X-Team: shop'");

	AUTO(free) char *name = xstrndup(text, len);
	const char *value = text + len + 1 + strspn(text + len + 1, " \t");
	const struct label *earlier = find_header(headers, name);

	for (size_t i = 0; i < ARRAY_SIZE(reserved_headers); i++)
		if (strcasecmp(name, reserved_headers[i]) == 0)
			return error_msg(err, -EINVAL, "the header %s cannot be set; leave it out",
					 name);
	if (!*value || has_control(value) || strlen(text) > MAX_HEADER_BYTES)
		return error_msg(err, -EINVAL,
				 "header %.80s has a bad value; give one line of 1 to %d bytes",
				 name, MAX_HEADER_BYTES);
	labels_set(headers, earlier ? earlier->key : name, value);
	return 0;
}

static bool url_has_credentials(const char *url)
{
	const char *authority = url ? strstr(url, "://") : NULL;

	return authority && authority[3 + strcspn(authority + 3, "@/")] == '@';
}

static int check_credentials(const struct http_options *options, const char *url, struct error *err)
{
	int nr_ways = url_has_credentials(url) + !!options->user + !!options->token_file +
		      !!find_header(&options->headers, "Authorization");

	if (!options->user != !options->password_file)
		return error_msg(err, -EINVAL,
				 "--basic-user and --basic-password-file go together; give both");
	if (options->user && (strchr(options->user, ':') || has_control(options->user)))
		return error_msg(
			err, -EINVAL,
			"--basic-user has a ':' or a control character; give the name alone");
	if (nr_ways > 1)
		return error_msg(
			err, -EINVAL,
			"there is more than one set of credentials; keep one of --basic-user, --bearer-token-file, an Authorization header and a user in --url");
	return 0;
}

static int check_tenant(const struct http_options *options, struct error *err)
{
	const char *tenant = options->tenant;
	size_t len = strspn(tenant, ALNUM "!-_.*'()");

	if (tenant[len] || len > MAX_TENANT_BYTES || strcmp(tenant, ".") == 0 ||
	    strcmp(tenant, "..") == 0)
		return error_msg(
			err, -EINVAL,
			"servers would refuse this --tenant; use up to %d letters, digits and !-_.*'()",
			MAX_TENANT_BYTES);
	if (find_header(&options->headers, HTTP_TENANT_HEADER))
		return error_msg(err, -EINVAL,
				 "--tenant sets the header " HTTP_TENANT_HEADER
				 " too; keep one of the two");
	return 0;
}

int http_options_check(const struct http_options *options, const char *url, struct error *err)
{
	if (options->key_file && !options->cert_file)
		return error_msg(err, -EINVAL,
				 "--tls-key-file has no certificate; add --tls-cert-file");
	if ((options->ca_file || options->cert_file) && url && strncasecmp(url, "https:", 6) != 0)
		return error_msg(
			err, -EINVAL,
			"TLS files are given, but --url would send in the clear; start it with https://");
	if (options->tenant && check_tenant(options, err) < 0)
		return error_code(err);
	return check_credentials(options, url, err);
}

static char *copy(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

struct http_options http_options_copy(const struct http_options *from)
{
	if (!from)
		return (struct http_options){ 0 };

	struct http_options to = {
		.ca_file = copy(from->ca_file),
		.cert_file = copy(from->cert_file),
		.key_file = copy(from->key_file),
		.user = copy(from->user),
		.password_file = copy(from->password_file),
		.token_file = copy(from->token_file),
		.tenant = copy(from->tenant),
		.proxy = copy(from->proxy),
		.no_proxy = copy(from->no_proxy),
	};

	labels_set_all(&to.headers, &from->headers);
	return to;
}

void http_options_fini(struct http_options *options)
{
	free(options->ca_file);
	free(options->cert_file);
	free(options->key_file);
	free(options->user);
	free(options->password_file);
	free(options->token_file);
	free(options->tenant);
	free(options->proxy);
	free(options->no_proxy);
	labels_fini(&options->headers);
	*options = (struct http_options){ 0 };
}
