#include "http/proxy.h"

#include <arpa/inet.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* An empty variable counts as unset. */
static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static char *host_of(const char *url)
{
	const char *start = strstr(url, "://") ? strstr(url, "://") + 3 : url;
	const char *at_sign = memrchr(start, '@', strcspn(start, "/"));

	start = at_sign ? at_sign + 1 : start;
	return *start == '[' ? xstrndup(start + 1, strcspn(start + 1, "]")) :
			       xstrndup(start, strcspn(start, ":/"));
}

/* @network is like "10.0.0.0/8", and is cut in place. */
static bool is_in_network(const char *host, char *network)
{
	int family = strchr(host, ':') ? AF_INET6 : AF_INET;
	const char *base = strsep(&network, "/");
	unsigned long bits = strtoul(network, NULL, 10);
	uint8_t ours[16] = {}, theirs[16] = {};

	if (inet_pton(family, host, ours) != 1 || inet_pton(family, base, theirs) != 1)
		return false;
	for (unsigned long i = 0; i < MIN(bits, 128); i++)
		if ((ours[i / 8] ^ theirs[i / 8]) & (0x80 >> i % 8))
			return false;
	return true;
}

static bool is_in_domain(const char *host, const char *domain)
{
	domain += *domain == '.';

	size_t len = strlen(host), tail = strlen(domain);

	return tail && len >= tail && strcasecmp(host + len - tail, domain) == 0 &&
	       (len == tail || host[len - tail - 1] == '.');
}

static bool is_exempt(const char *url, const char *no_proxy)
{
	AUTO(free) char *host = host_of(url);
	AUTO(free) char *list = xstrdup(no_proxy);

	for (char *rest = list, *entry; (entry = strsep(&rest, ", \t"));)
		if (strchr(entry, '/') ? is_in_network(host, entry) : is_in_domain(host, entry))
			return true;
	return strcmp(no_proxy, "*") == 0;
}

const char *proxy_for(const struct http_options *options, const char *url)
{
	const char *for_https = variable("https_proxy") ?: variable("HTTPS_PROXY");
	const char *for_scheme = strncasecmp(url, "https:", 6) ? variable("http_proxy") : for_https;
	const char *for_all = variable("all_proxy") ?: variable("ALL_PROXY");
	const char *exempt = variable("no_proxy") ?: variable("NO_PROXY");

	if (is_exempt(url, options->no_proxy ?: exempt ?: ""))
		return NULL;
	return options->proxy ?: for_scheme ?: for_all;
}
