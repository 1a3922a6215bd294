/*
 * What the agent and libsmolder-heap.so agree on. Running processes keep old copies of the library,
 * so a change here needs new markers, and the agent must go on knowing these.
 *
 * The agent finds both places by searching the file for their markers. It writes nothing to the
 * process: it probes the event site and one switch's site, and the kernel counts that probe in the
 * switch, as it does for a USDT semaphore. When the agent goes, however it goes, so does the count.
 */
#pragma once

#include <linux/types.h>

#include "bpf/abi/arch.h"
#include "bpf/abi/library_event.h"

#define LIBRARY_NAME "libsmolder-heap"
#define LIBRARY_MARKER_SIZE 16

/* In the code: this marker, the event site, and a site for each switch. Each is ARCH_IDLE_INSN. */
#define LIBRARY_SITES_MARKER "smolder-sites-v1"
#define LIBRARY_EVENT_SITE 16
#define LIBRARY_SWITCH_SITES 32

/* Switch k asks for a sample every 2^k bytes or less. The densest request wins. */
#define LIBRARY_RATE_SWITCHES 32
/* This one asks it of the processes that have the variable below, at the variable's rate. */
#define LIBRARY_COMMAND_SWITCH 32
#define LIBRARY_NR_SWITCHES 33
#define LIBRARY_RATE_VARIABLE "LIBSMOLDER_HEAP_SAMPLE_BYTES"

#define LIBRARY_SWITCHES_MARKER "smolder-switch-1"

struct library_switches {
	char marker[LIBRARY_MARKER_SIZE];
	__u16 on[LIBRARY_NR_SWITCHES];
};
