/* Perl from 5.30 on. Its walker is runtimes/perl/bpf/walker.bpf.h. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime_module perl_module;
