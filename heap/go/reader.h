/* Reads one process's Go heap records. It takes the target's locks, so it is for a worker. */
#pragma once

#include "bpf/abi/shared.h"
#include "heap/go/records.h"

struct go_reader {
	pid_t pid;
	struct go_records records;
	char comm[NAME_SIZE];
	bool identified;
	/* Of the last reading. The code is -ESRCH if it has exited, and -ECHILD for a bare fork. */
	int code;
	struct error err;
	uint64_t end_ns, cpu_ns;
};

void go_reader_run(struct go_reader *reader);
