/* How the agent starts and stops the redirection. As in abi.h, a change needs a new marker. */
#pragma once

/* In the code: this marker, and then a function of (bool on, int *result). */
#define REDIRECT_MARKER "smolder-turn-v01"

/* A result is one of these, or the negative errno of mprotect(). */
enum redirect_result {
	REDIRECT_DONE,
	REDIRECT_LOADER_BUSY,
	REDIRECT_UNSUPPORTED,
};
