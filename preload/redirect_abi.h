/* How the agent starts and stops the redirection. As in abi.h, a change needs a new marker. */
#pragma once

/*
 * In the code: this marker, and then a function of (bool on, int *result). It takes what *result
 * held as a seed, since workers that forked before the injection have nothing else that differs.
 */
#define REDIRECT_MARKER "smolder-turn-v01"

/* A result is one of these, or the negative errno of mprotect(). */
enum redirect_result {
	REDIRECT_DONE,
	REDIRECT_LOADER_BUSY,
	REDIRECT_UNSUPPORTED,
};
