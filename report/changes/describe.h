/* Changes in words, and as JSON. Text from a profile is in them as it is. */
#pragma once

#include "report/changes/changes.h"

/* "cpu 0.40 cores -> 0.52 cores (+30%)". The caller frees each of these. */
MUST_CHECK char *change_describe_shift(const struct change *change);
/* "slower code: parse, 20% -> 38% of the total" */
MUST_CHECK char *change_describe_cause(const struct change *change);
/* "1.1 -> 1.2", "1.1 (no change)", or "" if the service has no version. */
MUST_CHECK char *change_describe_versions(const struct change *change);
MUST_CHECK json_t *change_to_json(const struct change *change);
