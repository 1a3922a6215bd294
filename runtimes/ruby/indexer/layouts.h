/* Where each release of Ruby keeps what the walker reads, on 64-bit Linux. */
#pragma once

#include "runtimes/ruby/bpf/config.h"

#define RUBY_FIRST_RELEASE 301

/* That of @release, or failing that of the last before it. The first, for any older. */
const struct ruby_layout *ruby_nearest_layout(unsigned int release);
