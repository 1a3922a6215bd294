/* The agent's side of libsmolder-heap.so: finding it, its users, and where to probe it. */
#pragma once

#include "heap/uprobe/attachment.h"
#include "process/mapping.h"

#define LIBRARY_FILE LIBRARY_NAME ".so"

/* The copy that came with this program, or NULL. The caller frees it. */
MUST_CHECK char *library_find(void);
/* The switch that asks for at least one sample in every @mean_bytes. */
unsigned int library_switch_for(uint64_t mean_bytes);
/* Its input is an unsigned int: the switch to turn on. */
attachment_planner library_plan;

struct library_users {
	pid_t *items;
	size_t len, cap;
};

/* Reads every process's mappings, so it belongs on a worker. */
void library_find_users(struct library_users *users);
