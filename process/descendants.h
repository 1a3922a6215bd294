/* Finds the processes that already descend from chosen ones, by a search of /proc. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/*
 * Calls @visit once for each live descendant of @roots, parents first. The roots are left out, and
 * so are this process and its helpers. @visit must arrange to hear of the later forks of each
 * process: the search is repeated, so that a fork just before that call is not missed.
 */
void descendants_for_each(const pid_t *roots, size_t nr_roots, void (*visit)(void *ctx, pid_t pid),
			  void *ctx);
