/* Which proxy libcurl goes through. It decides that itself, but before 8.7 does not tell. */
#pragma once

#include "http/http_options.h"

/* The proxy's URL, from @options or the environment, or NULL if @url is reached directly. */
const char *proxy_for(const struct http_options *options, const char *url);
