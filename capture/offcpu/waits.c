#include "capture/offcpu/waits.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "bpf/programs/programs.skel.h"
#include "capture/perf_event.h"

#define READ_SIZE 65536

/* A perf event that BPF writes to only for the interrupt that this raises. */
struct bell {
	int fd;
	void *pages;
};

struct waits {
	struct programs *programs;
	struct bpf_link *on_bell, *on_waking, *on_switch, *iterator;
	struct bell *bells; /* by CPU */
};

static size_t bell_size(void)
{
	return 2 * (size_t)getpagesize();
}

static void bell_fini(struct bell *bell)
{
	if (!bell->pages)
		return;
	munmap(TAKE(bell->pages), bell_size());
	close(bell->fd);
}

/* A buffer that is mapped read-only is overwritten, so it never fills. */
static int hang_bell(struct waits *waits, uint32_t cpu, struct error *err)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_BPF_OUTPUT,
					.sample_period = 1,
					.wakeup_events = 1 };
	AUTO(fd) int fd = -1;

	if (perf_open_on_cpu(&attr, (int)cpu, &fd, err) < 0)
		return error_code(err);
	if (fd < 0)
		return 0;

	void *pages = mmap(NULL, bell_size(), PROT_READ, MAP_SHARED, fd, 0);

	if (pages == MAP_FAILED)
		return error_set(err, -errno, "map a perf buffer for CPU %u", cpu);

	int code = bpf_map_update_elem(bpf_map__fd(programs_skeleton(waits->programs)->maps.bells),
				       &cpu, &fd, 0);

	bell_fini(&waits->bells[cpu]);
	waits->bells[cpu] = (struct bell){ take_fd(&fd), pages };
	return code < 0 ? error_set(err, code, "give BPF a perf event for CPU %u", cpu) : 0;
}

int waits_cover_cpus(struct waits *waits, struct error *err)
{
	for (uint32_t cpu = 0; cpu < programs_sample_maps(waits->programs)->nr_cpus; cpu++)
		if (hang_bell(waits, cpu, err) < 0)
			return error_code(err);
	return 0;
}

int waits_list_sleepers(struct waits *waits, struct bytes *out, struct error *err)
{
	AUTO(fd) int fd = bpf_iter_create(bpf_link__fd(waits->iterator));

	if (fd < 0)
		return error_set(err, fd, "list the waiting threads");
	for (;;) {
		vec_reserve(out, READ_SIZE);

		ssize_t got = read(fd, out->items + out->len, READ_SIZE);

		if (got == 0)
			return 0;
		if (got > 0)
			out->len += (size_t)got;
		else if (errno != EAGAIN && errno != EINTR)
			return error_set(err, -errno, "list the waiting threads");
	}
}

static int attach(const struct bpf_program *program, struct bpf_link **link, struct error *err)
{
	*link = bpf_program__attach(program);
	if (*link)
		return 0;
	(void)error_set(err, -errno, "attach to %s", bpf_program__section_name(program));
	return error_remedy(err, "leave offcpu out of --profile on this kernel");
}

static int attach_all(struct waits *waits, struct error *err)
{
	const struct programs_bpf *bpf = programs_skeleton(waits->programs);
	AUTO(bytes) struct bytes none = {};

	if (waits_cover_cpus(waits, err) < 0 ||
	    attach(bpf->progs.list_sleepers, &waits->iterator, err) < 0 ||
	    attach(bpf->progs.on_bell, &waits->on_bell, err) < 0 ||
	    attach(programs_waking(waits->programs), &waits->on_waking, err) < 0 ||
	    attach(bpf->progs.on_switch, &waits->on_switch, err) < 0)
		return error_code(err);
	/* The first pass starts the clock for the threads that are already waiting. */
	return waits_list_sleepers(waits, &none, err);
}

/* Both run for a moment, which does no harm: a wait takes only its first wake-up. */
int waits_renew(struct waits *waits, struct error *err)
{
	struct bpf_link *link;

	if (attach(programs_waking(waits->programs), &link, err) < 0)
		return error_code(err);
	bpf_link__destroy(waits->on_waking);
	waits->on_waking = link;
	return 0;
}

int waits_start(struct programs *programs, struct waits **out, struct error *err)
{
	struct waits *waits = xcalloc(1, sizeof(*waits));

	waits->programs = programs;
	waits->bells = xcalloc(programs_sample_maps(programs)->nr_cpus, sizeof(*waits->bells));
	if (attach_all(waits, err) < 0) {
		waits_stop(waits);
		return error_code(err);
	}
	*out = waits;
	return 0;
}

void waits_stop(struct waits *waits)
{
	if (!waits)
		return;
	bpf_link__destroy(waits->on_switch);
	bpf_link__destroy(waits->on_waking);
	bpf_link__destroy(waits->on_bell);
	bpf_link__destroy(waits->iterator);
	for (uint32_t cpu = 0; cpu < programs_sample_maps(waits->programs)->nr_cpus; cpu++)
		bell_fini(&waits->bells[cpu]);
	free(waits->bells);
	free(waits);
}
