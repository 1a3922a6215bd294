/* The events on each CPU that run a sampling program. They need no PMU. */
#pragma once

#include "base/cleanup.h"
#include "capture/bpf/programs.h"

struct sampler;

/* Starts events of @kind that count but run nothing yet. With a period of 0 there are none. */
MUST_CHECK int sampler_new(const struct sample_maps *maps, enum sample_kind kind, uint64_t period,
			   struct sampler **out, struct error *err);
/* Has @sampler run the program in place of @old, which may be NULL, one CPU after the other. */
MUST_CHECK int sampler_take_over(struct sampler *sampler, struct sampler *old, struct error *err);
void sampler_free(struct sampler *sampler); /* stops sampling; accepts NULL */
DEFINE_AUTO(sampler)
