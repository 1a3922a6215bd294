/* The secret that guards the profile routes. */
#pragma once

#include "base/error.h"

#define TOKEN_MAX_BYTES 512

/* All zeroes is no token. */
struct token {
	char text[TOKEN_MAX_BYTES + 1]; /* padded with NULs */
};

/* Reads the first line of @path. NULL gives no token. */
MUST_CHECK int token_load(const char *path, struct token *token, struct error *err);
/*
 * Whether an Authorization header holds @token, as a bearer token or as any user's password. The
 * time taken does not depend on @token.
 */
bool token_admits(const struct token *token, const char *authorization);
