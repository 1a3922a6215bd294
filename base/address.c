#include "base/address.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

static bool parse_host(char *host, uint16_t port, struct address *address)
{
	size_t len = strlen(host);

	if (len > 2 && host[0] == '[' && host[len - 1] == ']') {
		host[len - 1] = '\0';
		*address = (struct address){ .v6 = { AF_INET6, htons(port) },
					     .len = sizeof(address->v6) };
		return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
	}
	*address = (struct address){ .v4 = { AF_INET, htons(port) }, .len = sizeof(address->v4) };
	return !len || inet_pton(AF_INET, strcmp(host, "localhost") == 0 ? "127.0.0.1" : host,
				 &address->v4.sin_addr) == 1;
}

int address_parse(const char *text, struct address *address, struct error *err)
{
	const char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : text;
	AUTO(free) char *host = colon ? xstrndup(text, colon - text) : xstrdup("localhost");
	unsigned long port = strtoul(digits, NULL, 10);

	if (*digits && !digits[strspn(digits, "0123456789")] && port <= UINT16_MAX &&
	    parse_host(host, (uint16_t)port, address))
		return 0;
	return error_msg(
		err, -EINVAL,
		"'%.80s' is not an address; write a port, as in 7070, or 0.0.0.0:7070 or [::]:7070",
		text);
}

void address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE])
{
	char host[INET6_ADDRSTRLEN];

	if (address->any.sa_family == AF_INET6)
		snprintf(out, ADDRESS_TEXT_SIZE, "[%s]:%u",
			 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
			 ntohs(address->v6.sin6_port));
	else
		snprintf(out, ADDRESS_TEXT_SIZE, "%s:%u",
			 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
			 ntohs(address->v4.sin_port));
}

bool address_is_loopback(const struct address *address)
{
	if (address->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
	return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}
