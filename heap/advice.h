/* Telling the user what is missing from a target's heap profile, and the one way to get it. */
#pragma once

#include "heap/target.h"

/* These warn once for each program. The first returns true if it is the first time. */
bool advice_on_unseen(const struct target *target);
void advice_on_throttling(const struct target *target);
void advice_on_old_kernel(const struct target *target);
/* What would explain more of its growth, or NULL if nothing would. The caller frees it. */
MUST_CHECK char *advice_for_growth(const struct target *target);
