/* The system calls of a dynamic loader that only this architecture has. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool loader_calls_include(uint64_t call, uint64_t first_arg);
