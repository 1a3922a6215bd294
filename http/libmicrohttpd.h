/* libmicrohttpd, loaded on first use: it links to GnuTLS and seven more, which cost megabytes. */
#pragma once

#include <microhttpd.h>

#include "base/error.h"

/* clang-format off */
#define LIBMICROHTTPD_FUNCTIONS(X) \
	X(start_daemon) X(stop_daemon) X(get_daemon_info) X(get_timeout) X(run) \
	X(add_connection) X(suspend_connection) X(resume_connection) X(get_connection_info) \
	X(lookup_connection_value) X(get_connection_values) \
	X(create_response_from_buffer) X(add_response_header) X(queue_response) X(destroy_response)
/* clang-format on */

struct libmicrohttpd {
#define LIBMICROHTTPD_MEMBER(name) typeof(MHD_##name) *(name);
	LIBMICROHTTPD_FUNCTIONS(LIBMICROHTTPD_MEMBER)
#undef LIBMICROHTTPD_MEMBER
};

/* Fills in @functions. The library stays loaded. */
MUST_CHECK int libmicrohttpd_load(struct libmicrohttpd *functions, struct error *err);
