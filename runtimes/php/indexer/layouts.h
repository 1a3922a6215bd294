/* Where each release of PHP keeps what the walker reads, on 64-bit Linux. */
#pragma once

#include "runtimes/php/bpf/config.h"

#define PHP_FIRST_RELEASE 704

/* That of @release, or failing that of the last before it. The first, for any older. */
const struct php_layout *php_nearest_layout(unsigned int release);
