/*
 * C++, Rust and Swift names as people write them. A crafted name can make libiberty crash or run
 * for ever, so names from a profiled program go through symbolizer/demangle/demangler.h instead.
 */
#pragma once

#include "base/compiler.h"

#define DEMANGLE_MAX_INPUT 8192
#define DEMANGLE_MAX_OUTPUT 8192

enum demangle_style {
	DEMANGLE_SHORT, /* no parameters, template arguments or Rust hashes */
	DEMANGLE_FULL,
	DEMANGLE_NONE,
};

/* Whether @name starts as a mangled name does, and is not too long. */
bool demangle_applies(const char *name);
/*
 * NULL if @name is not understood. A full name that is too long comes short. The caller frees it.
 */
MUST_CHECK char *demangle(const char *name, enum demangle_style style);
