/* One frame of a stack, by its type. Naming it gives one location, which may have several lines. */
#pragma once

#include "process/mapping.h"
#include "runtimes/generated.h"
#include "runtimes/interpreted.h"

#define FRAME_TRUNCATED "[truncated]"
#define FRAME_GAP "[missing native frames]"

enum frame_type {
	FRAME_TYPE_NATIVE,	/* an address in a mapping */
	FRAME_TYPE_KERNEL,	/* an address */
	FRAME_TYPE_INTERPRETED, /* a runtime's call, on the interpreter's own stack */
	FRAME_TYPE_GENERATED,	/* a runtime's frame on the machine stack */
	FRAME_TYPE_PERF_MAP,	/* generated code that the program has named in a file */
	FRAME_TYPE_MARKER,	/* no code, such as FRAME_TRUNCATED */
};

/* Everything that it points to is borrowed. */
struct typed_frame {
	enum frame_type type;
	uint64_t addr;
	const struct runtime *runtime;
	union {
		const struct mapping *mapping;
		const struct interpreted_call *call;
		const struct code_name *name; /* NULL if it could not be read */
		const char *text;
	};
};
