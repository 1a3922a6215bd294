/* The clock event on each CPU that runs the sampling program. It needs no PMU. */
#pragma once

#include "capture/probes.h"

struct sampler;

MUST_CHECK int sampler_start(const struct probes *probes, uint64_t period_ns, struct sampler **out,
			     struct error *err);
void sampler_free(struct sampler *sampler); /* stops sampling; accepts NULL */
