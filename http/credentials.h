/* The secrets of one request: read afresh from their files, and kept out of what comes back. */
#pragma once

#include "http/http_options.h"

struct credentials {
	char *authorization; /* the whole header, or NULL */
	VEC(char *) secrets;
};

/* Fills the empty @out. Call credentials_fini() whether or not this succeeds. */
MUST_CHECK int credentials_load(const struct http_options *options, const char *url,
				struct credentials *out, struct error *err);
/* Stars out each secret in @text. With @is_cut, also the start of one at its very end. */
void credentials_hide(const struct credentials *credentials, char *text, size_t len, bool is_cut);
void credentials_fini(struct credentials *credentials);

static inline void cleanup_credentials(struct credentials *credentials)
{
	credentials_fini(credentials);
}
