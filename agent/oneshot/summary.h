/* What --oneshot says on stderr. */
#pragma once

#include "agent/stats.h"

/* Rewrites the terminal's last line. @limit_ns is 0 if the end is not known. */
void summary_progress(const struct stats *stats, uint64_t elapsed_ns, uint64_t limit_ns);
void summary_clear_progress(void);
/* The totals, the share of whole stacks and the hottest functions. */
void summary_profile(const struct profile *profile, const struct stats *all);
void summary_losses(const struct stats *stats);
