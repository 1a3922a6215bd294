/*
 * The few kernel types that the programs use, as a BTF file of their own. Reading and searching all
 * of the kernel's would be over half of the agent's start-up, so the extract is cached.
 */
#pragma once

#include "base/error.h"

struct btf;

/*
 * A descriptor of a file with the kernel's version of each struct that @wanted names, or a negative
 * errno. @cache_dir may be NULL.
 */
MUST_CHECK int kernel_types_open(const struct btf *wanted, const char *cache_dir,
				 struct error *err);
