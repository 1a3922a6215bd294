/* An address to listen on. Only numbers are taken, so no name is ever looked up. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

#define ADDRESS_TEXT_SIZE 64

struct address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
	socklen_t len;
};

/* PORT or localhost:PORT for loopback, :PORT for every IPv4 address, IPV4:PORT or [IPV6]:PORT. */
MUST_CHECK int address_parse(const char *text, struct address *address, struct error *err);
void address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE]);
bool address_is_loopback(const struct address *address);
