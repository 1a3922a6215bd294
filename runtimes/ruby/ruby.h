/* CRuby from 3.1 on. Its walker is runtimes/ruby/bpf/walker.bpf.h. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime_module ruby_module;
