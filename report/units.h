/* Values and times as people read them. */
#pragma once

#include "base/compiler.h"

struct readable {
	char text[64];
};

/* "1.25 s", "3.5 MiB" or "12,345", by a pprof unit's name. */
struct readable units_value(double value, const char *unit);
/* The same, with a sign even if it is positive. */
struct readable units_change(double value, const char *unit);
/* "0.25 cores" for the sample type "cpu", or else as in "3.5 MiB/s". */
struct readable units_rate(double per_second, const char *type, const char *unit);
/* The local zone's name at that time, such as "CET". */
struct readable units_zone(uint64_t unix_ns);
/* "2030-01-31 23:59:00", in local time. */
struct readable units_time(uint64_t unix_ns);
