/*
 * What the fuzz targets share. A target is a file fuzz_NAME.c that defines the first two functions
 * here; the Makefile and the tests find it by that name.
 */
#pragma once

#include <string.h>

#include "base/cleanup.h"
#include "base/compiler.h"

/* Runs the parser on one input. */
void fuzz_one(const uint8_t *data, size_t size);
/* Makes valid inputs to start from. The build runs it from the top of the tree. */
void fuzz_seeds(void);

void fuzz_seed(const void *data, size_t size);
/* Runs a shell command that writes a seed to the file "$SEED". */
void fuzz_seed_shell(const char *command);

static inline void fuzz_seed_text(const char *text)
{
	fuzz_seed(text, strlen(text));
}

/* A file in memory that holds these bytes. The caller closes it. */
MUST_CHECK int fuzz_file(const void *data, size_t size);
/* Reads all of a string that a parser returned, so that the sanitizer sees a bad one. */
void fuzz_touch(const char *text);

/* For what must hold whatever the input. */
#define FUZZ_CHECK(cond) ((cond) ? (void)0 : fuzz_fail(#cond))
__attribute__((noreturn)) void fuzz_fail(const char *what);
