/* The address of an HTTP server. It may hold a password, so show only what url_redact() gives. */
#pragma once

#include "base/error.h"

/* Accepts http[s]://[USER[:PASSWORD]@]HOST[:PORT][/PATH]. The message does not quote @url. */
MUST_CHECK int url_check(const char *url, struct error *err);
/*
 * A copy with "***" for any credentials, query or fragment, however malformed. The caller frees it.
 */
MUST_CHECK char *url_redact(const char *url);
/* For a value in a query. The caller frees it. */
MUST_CHECK char *url_percent_encode(const char *text);
void url_percent_decode(char *text);
