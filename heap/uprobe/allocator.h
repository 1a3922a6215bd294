/* Finding an allocator's functions in a file, and planning the probes on them. */
#pragma once

#include "heap/uprobe/attachment.h"
#include "heap/uprobe/trap_costs.h"
#include "objfile/index/index.h"

#define ALLOCATOR_MAX_FUNCTIONS 128

struct allocator {
	struct {
		uint64_t file_off;
		enum heap_call call;
		bool common; /* most of any program's allocations come through such functions */
	} functions[ALLOCATOR_MAX_FUNCTIONS];
	size_t nr_functions;
	/* One of those that we know never to leave a call but by returning from it. */
	bool well_known;

	/* The caller fills these in for allocator_plan(). */
	struct trap_costs costs;
	uint16_t budget;
	bool no_return_probes;
	bool entries_only; /* of the common functions, as each probe is slow to remove */
};

/* False unless the file has a way to allocate and a way to free, under one prefix. */
bool allocator_find(const struct index *index, struct allocator *allocator);
/* Whether the file has a plain malloc, and not just a private allocator under some prefix. */
bool allocator_has_malloc(const struct index *index);
bool allocator_is_glibc(const struct index *index);
bool allocator_is_musl_loader(const struct index *index);
/* Its input is a struct allocator. */
attachment_planner allocator_plan;
