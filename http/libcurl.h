/* libcurl, loaded on first use: with its TLS libraries it costs megabytes. */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
	X(global_init) X(slist_append) X(slist_free_all) \
	X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
	X(multi_init) X(multi_add_handle) X(multi_remove_handle) X(multi_perform) \
	X(multi_setopt) X(multi_poll) X(multi_info_read) X(multi_cleanup)
/* clang-format on */

struct libcurl {
#define LIBCURL_MEMBER(name) typeof(curl_##name) *(name);
	LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
#undef LIBCURL_MEMBER
};

/* From any thread. The library stays loaded. */
MUST_CHECK int libcurl_load(const struct libcurl **out, struct error *err);
