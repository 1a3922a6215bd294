/* perf's jitdump files: a header, then records of code being loaded or moved, with their times. */
#pragma once

#include "base/reader.h"
#include "runtimes/perfmap/jit_table.h"

/* All zeroes at the start of a file. */
struct jitdump {
	bool past_header;
	bool has_times; /* on our own clock */
	bool damaged;	/* nothing more can be read */
};

/*
 * Adds the records in @bytes, and returns how far on the next call must start. That can be past
 * the end of @bytes, since the code in a record is not needed.
 */
uint64_t jitdump_parse(struct jitdump *dump, struct reader bytes, struct jit_table *table);
