#include "capture/bpf/sampler.h"

#include <sys/ioctl.h>

#include "base/alloc.h"
#include "capture/perf_event.h"

struct sampler {
	int program;
	VEC(int) events; /* by CPU; -1 for one that is offline */
};

int sampler_new(const struct sample_maps *maps, enum sample_kind kind, uint64_t period,
		struct sampler **out, struct error *err)
{
	AUTO(sampler) struct sampler *sampler = xcalloc(1, sizeof(*sampler));
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = kind == SAMPLE_CPU ? PERF_COUNT_SW_CPU_CLOCK :
								       PERF_COUNT_SW_PAGE_FAULTS,
					.sample_period = period,
					.exclude_idle = 1 };

	sampler->program = kind == SAMPLE_CPU ? maps->cpu_program : maps->fault_program;
	for (int cpu = 0; period && cpu < (int)maps->nr_cpus; cpu++) {
		int fd;

		if (perf_open_on_cpu(&attr, cpu, &fd, err) < 0)
			return error_code(err);
		vec_push(&sampler->events, fd);
	}
	*out = TAKE(sampler);
	return 0;
}

int sampler_take_over(struct sampler *sampler, struct sampler *old, struct error *err)
{
	for (size_t cpu = 0; cpu < sampler->events.len; cpu++) {
		int fd = sampler->events.items[cpu];

		if (old)
			ioctl(old->events.items[cpu], PERF_EVENT_IOC_DISABLE, 0);
		if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, sampler->program) == 0)
			continue;
		(void)error_set(err, -errno, "start sampling on CPU %zu", cpu);
		for (size_t i = 0; old && i <= cpu; i++)
			ioctl(old->events.items[i], PERF_EVENT_IOC_ENABLE, 0);
		return error_code(err);
	}
	return 0;
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	/* A child that has not run exec yet would keep a closed event alive. */
	vec_for_each(fd, &sampler->events) {
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
		cleanup_fd(fd);
	}
	vec_fini(&sampler->events);
	free(sampler);
}
