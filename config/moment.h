/* Points in time, as people write them. */
#pragma once

#include "base/error.h"

/*
 * "now"; "10m", "10m ago" or "-10m"; "03:15[:20]", the last that there was; "2030-01-31[
 * 03:15[:20]]", also with a T and a zone; or a Unix time in seconds. Without a zone, the time is
 * local.
 */
MUST_CHECK int moment_parse(const char *text, uint64_t now_unix_ns, uint64_t *unix_ns,
			    struct error *err);
