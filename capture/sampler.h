/* The events on each CPU that run the sampling programs. They need no PMU. */
#pragma once

#include "capture/probes.h"

struct sampler;

/* A period of 0 leaves that event out. */
MUST_CHECK int sampler_start(const struct probes *probes, uint64_t period_ns, uint64_t fault_period,
			     struct sampler **out, struct error *err);
void sampler_free(struct sampler *sampler); /* stops sampling; accepts NULL */
