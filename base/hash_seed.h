#pragma once

#include <stdint.h>

/* For hashes of a target's text that stand for that text. It is random, and lasts for the run. */
uint64_t hash_seed(void);
