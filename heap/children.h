/* What the heap's child processes share. They are forked, and never run exec. */
#pragma once

#include <stddef.h>

/* The probes must go when the agent does, so a child keeps no descriptor that it does not need. */
void children_close_all_but(const int *kept, size_t count);
