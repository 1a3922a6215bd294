/* Finding an allocator's functions in a file. */
#pragma once

#include "capture/uprobe.h"
#include "objfile/index.h"

struct allocator {
	struct uprobe_sites calls, returns; /* the cookies are enum heap_call */
};

/* False unless the file defines both malloc and free. */
bool allocator_find(const struct index *index, struct allocator *allocator);
