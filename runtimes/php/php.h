/* PHP from 7.4 on. Its walker is runtimes/php/bpf/walker.bpf.h. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime_module php_module;
