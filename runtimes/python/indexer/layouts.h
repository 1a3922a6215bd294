/* Where each release of CPython keeps what the walker reads, on 64-bit Linux. */
#pragma once

#include "runtimes/python/bpf/config.h"

#define PYTHON_FIRST_MINOR 9
#define PYTHON_FIRST_PUBLISHING_MINOR 13
#define PYTHON_LAST_MINOR 15

/* From 3.13, _PyRuntime starts with _Py_DebugOffsets, a table of 64-bit offsets. */
#define PYTHON_PUBLISHED_COOKIE "xdebugpy"
#define PYTHON_PUBLISHED_FREE_THREADED 16

/* Where in that table each offset is. The last three tell whether the table is as we expect. */
struct python_published {
	struct python_layout fields;
	__u16 object_type, bytes_data, str_state;
};

/* For 3.9 to 3.12. */
const struct python_layout *python_fixed_layout(unsigned int minor);
/* For 3.13 on. A later release than we know gets the last one's. */
const struct python_published *python_published_layout(unsigned int minor);
/* No release publishes this, so a later one than we know gets none. */
struct python_version python_version_place(unsigned int minor);
