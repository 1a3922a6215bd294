#include "capture/sampler.h"

#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "capture/perf.h"

struct sampler {
	VEC(int) events;
};

DEFINE_AUTO(sampler)

static int add_events(struct sampler *sampler, const struct probes *probes, uint64_t event,
		      uint64_t period, struct error *err)
{
	int program =
		event == PERF_COUNT_SW_CPU_CLOCK ? probes->cpu_program : probes->fault_program;
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = event,
					.sample_period = period,
					.exclude_idle = 1,
					.disabled = 1 };

	for (int cpu = 0; period && cpu < (int)probes->nr_cpus; cpu++) {
		int fd;

		if (perf_open_on_cpu(&attr, cpu, &fd, err) < 0)
			return error_code(err);
		if (fd < 0)
			continue;
		vec_push(&sampler->events, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0 ||
		    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
			return error_set(err, -errno, "start sampling on CPU %d", cpu);
	}
	return 0;
}

int sampler_start(const struct probes *probes, uint64_t period_ns, uint64_t fault_period,
		  struct sampler **out, struct error *err)
{
	AUTO(sampler) struct sampler *sampler = xcalloc(1, sizeof(*sampler));

	if (add_events(sampler, probes, PERF_COUNT_SW_CPU_CLOCK, period_ns, err) < 0 ||
	    add_events(sampler, probes, PERF_COUNT_SW_PAGE_FAULTS, fault_period, err) < 0)
		return error_code(err);
	*out = TAKE(sampler);
	return 0;
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	/* A child that has not run exec yet would keep a closed event alive. */
	vec_for_each(fd, &sampler->events) {
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
		close(*fd);
	}
	vec_fini(&sampler->events);
	free(sampler);
}
