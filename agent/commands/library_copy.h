/* `smolder copy-heap-library DIR`, for an init container: our image has no cp. */
#pragma once

#include "base/error.h"

/* Any user may load the copy. It replaces an older one in one step, since that may be in use. */
MUST_CHECK int library_copy(const char *dir, struct error *err);
