/* What one Go process's records said when last read, and how much of that has been reported. */
#pragma once

#include "capture/window.h"
#include "heap/go/reader.h"

struct go_site {
	struct trace *trace; /* NULL until it has something to report */
	uint64_t size, allocs, reported, in_use;
	uint32_t first_pc, nr_pcs;
};

/* Set the first two, which are borrowed, and leave the rest as zeroes. */
struct go_ledger {
	struct process *process;
	struct mapping *code;
	char comm[NAME_SIZE];
	uint64_t rate, read_ns; /* both 0 until the first reading */
	VEC(struct go_site) sites;
	VEC(uint64_t) pcs;
};

struct go_rows {
	struct window_row *items; /* each holds a reference */
	size_t len, cap;
};

/* Takes in a reading that succeeded. With @is_baseline, its allocations are never reported. */
void go_ledger_update(struct go_ledger *ledger, const struct go_reader *reader, bool is_baseline);
/* Adds rows for what was allocated since the last call, and for what is in use. */
void go_ledger_report(struct go_ledger *ledger, bool with_in_use, bool is_last,
		      struct go_rows *rows);
void go_ledger_fini(struct go_ledger *ledger);
