/* CPython from 3.9 on. Its walker is runtimes/python/bpf/walker.bpf.h. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime_module python_module;

/* Reads the line table of the release 3.N, where N is the symbol's format. */
uint32_t python_line_at(const struct symbol *symbol, int32_t position);
