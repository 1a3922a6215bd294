/* Where each release of Perl keeps what the walker reads, on 64-bit Linux. */
#pragma once

#include "runtimes/perl/bpf/config.h"

#define PERL_FIRST_RELEASE 30

/* That of @release, or failing that of the last before it. The first, for any older. */
const struct perl_layout *perl_nearest_layout(unsigned int release);
