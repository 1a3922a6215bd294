#include "agent/limits/limits.h"

#include <inttypes.h>

#include "agent/limits/own_cgroup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "objfile/index/pages.h"

void limits_init(struct limits *limits, const struct config *config)
{
	struct own_cgroup cgroup = own_cgroup_read("/proc/self");
	uint64_t ram_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();

	*limits = (struct limits){ config, memory_plan_make(config, cgroup.memory_bytes, ram_bytes),
				   cgroup.cpu_ppm };
}

static uint64_t cpu_limit_ppm(const struct limits *limits)
{
	if (limits->config->oneshot)
		return 0;
	if (limits->config->cpu_limit_ppm != CONFIG_AUTO)
		return limits->config->cpu_limit_ppm;
	return limits->cgroup_cpu_ppm == UINT64_MAX ? 0 : limits->cgroup_cpu_ppm;
}

static uint64_t next_period_ns(struct limits *limits, const struct capture *capture)
{
	const struct cpu_budget_reading reading = {
		.now_ns = clock_mono_ns(),
		.spent_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) +
			    capture_counter(capture, BPF_WALKED_NS) +
			    capture_counter(capture, BPF_COPIED_NS),
		.wanted_hz = limits->config->frequency_hz,
		.limit_ppm = cpu_limit_ppm(limits),
	};

	return cpu_budget_next_period_ns(&limits->cpu, &reading);
}

int limits_start(struct limits *limits, const struct capture *capture, struct error *err)
{
	uint64_t allowance;

	if (memory_plan_allowance(&limits->plan, capture_get_stats(capture).kernel_bytes,
				  &allowance, err) < 0)
		return error_code(err);
	memory_set_allowance(allowance);
	pages_set_limit(limits->plan.index_bytes);
	return 0;
}

void limits_start_counting_cpu(struct limits *limits, const struct capture *capture)
{
	next_period_ns(limits, capture);
}

void limits_set_frequency(struct limits *limits, struct capture *capture, struct stats *stats)
{
	uint64_t hz_before = limits->cpu.lowered_hz;
	struct error err;

	stats->windows_slowed += hz_before != 0;
	if (capture_set_period(capture, next_period_ns(limits, capture), &err) < 0)
		log_warn("the old frequency stays: %s", err.text);
	else if (limits->cpu.lowered_hz && !hz_before)
		log_warn("sampling at %" PRIu64 " Hz, to stay within %g%% of a CPU; "
			 "lower --frequency, or raise --cpu-limit",
			 limits->cpu.lowered_hz, (double)cpu_limit_ppm(limits) / 1e4);
	else if (!limits->cpu.lowered_hz && hz_before)
		log_info("sampling at %" PRIu64 " Hz again", limits->config->frequency_hz);
}
