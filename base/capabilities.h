/* Capabilities belong to a thread. Those that it starts later, and its children, inherit them. */
#pragma once

#include <linux/capability.h>
#include <stdint.h>

#include "base/compiler.h"

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

/* Those in effect, as a mask. */
uint64_t capabilities_held(void);
/* Puts in effect only the permitted ones in @mask. It can be undone. 0 or a negative errno. */
MUST_CHECK int capabilities_use(uint64_t mask);
/* Gives up for good all but those in @mask. 0 or a negative errno. */
MUST_CHECK int capabilities_keep(uint64_t mask);
