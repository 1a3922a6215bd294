/*
 * The pages of `smolder serve`. Each is made whole from its address, with no state in between, so
 * any address can be shared. This module knows nothing of HTTP but its status codes.
 */
#pragma once

#include "base/vec.h"

struct browse_request {
	const char *state_dir, *path;
	/* The decoded value of a parameter of the address, or NULL. */
	const char *(*parameter)(const void *ctx, const char *name);
	const void *ctx;
};

/* Fills the empty @page with HTML, even for a failure, and returns the status. */
int browse_answer(const struct browse_request *request, struct bytes *page);
