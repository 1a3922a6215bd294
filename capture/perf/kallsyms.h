/* The kernel's function names, from /proc/kallsyms, for when there is no BPF to ask the kernel. */
#pragma once

#include <stdio.h>

#include "base/compiler.h"

struct kallsyms;

/* NULL if @file shows no address, as it does to those who may not see them. */
MUST_CHECK struct kallsyms *kallsyms_parse(FILE *file);
void kallsyms_free(struct kallsyms *kallsyms); /* accepts NULL */

/* "function" or "function [module]", valid until the next call; NULL if it has no name. */
const char *kallsyms_name(struct kallsyms *kallsyms, uint64_t addr);
/* Whether @addr is in a function that gives up or replaces its thread's user memory. */
bool kallsyms_is_exit_or_exec(const struct kallsyms *kallsyms, uint64_t addr);
/* Changes when a module is loaded or removed. */
uint64_t kallsyms_modules_stamp(void);
