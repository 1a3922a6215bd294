#include "heap/uprobe/trap_costs.h"

#include <fcntl.h>
#include <link.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "heap/uprobe/fake_allocators.h"

#define BATCHES 31
#define BATCH_NS (100 * NS_PER_US)
#define MIN_BATCH_CALLS 4

static int to_file_off(struct dl_phdr_info *program, size_t size, void *ctx)
{
	uint64_t *addr = ctx, vaddr = *addr - program->dlpi_addr;

	for (const ElfW(Phdr) *p = program->dlpi_phdr; p < program->dlpi_phdr + program->dlpi_phnum;
	     p++)
		if (p->p_type == PT_LOAD && vaddr - p->p_vaddr < p->p_filesz)
			*addr = vaddr - p->p_vaddr + p->p_offset;
	return 1;
}

static void add_site(struct uprobe_sites *sites, void *(*function)(size_t), union heap_site site)
{
	uint64_t addr = (uintptr_t)function + fake_allocator_site;

	dl_iterate_phdr(to_file_off, &addr);
	uprobe_sites_add(sites, addr, site.cookie, 0);
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The median of some batches, so that being preempted does not count. */
static uint32_t time_calls(void *(*function)(size_t))
{
	uint64_t each_ns[BATCHES];

	for (size_t batch = 0; batch < BATCHES; batch++) {
		uint64_t start_ns = clock_mono_ns(), spent_ns = 0, calls = 0;

		for (; spent_ns < BATCH_NS; spent_ns = clock_mono_ns() - start_ns)
			for (int i = 0; i < MIN_BATCH_CALLS; i++, calls++)
				function(SIZE_MAX); /* which is never sampled */
		each_ns[batch] = spent_ns / calls;
	}
	qsort(each_ns, BATCHES, sizeof(each_ns[0]), by_value);
	return (uint32_t)MIN(each_ns[BATCHES / 2], UINT32_MAX);
}

int trap_costs_measure(const struct heap_maps *maps, uint16_t budget, struct trap_costs *costs,
		       struct uprobe_links *links, struct error *err)
{
	AUTO(fd) int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	union heap_site entry = { .call = HEAP_MALLOC,
				  .flags = SITE_ENTRIES_ONLY,
				  .budget = budget };
	struct uprobe_sites plain = {}, returns = {};
	struct uprobe_request request = { .program = maps->program,
					  .link_type = maps->link_type,
					  .pid = getpid(),
					  .file_fd = fd,
					  .sites = &plain };

	if (fd < 0)
		return error_set(err, -errno, "open /proc/self/exe");
	add_site(&plain, fake_allocator_emulated, entry);
	add_site(&plain, fake_allocator_stepped, entry);
	if (maps->link_type != UPROBE_PERF_LINK && uprobe_returns_are_safe()) {
		add_site(&plain, fake_allocator_returning,
			 (union heap_site){ .call = HEAP_SIZE_FIRST, .budget = budget });
		add_site(&returns, fake_allocator_returning,
			 (union heap_site){ .call = HEAP_RETURN_PROBE, .budget = budget });
	}
	if (uprobe_attach(&request, links, err) < 0)
		return error_code(err);
	request.on_return = true;
	request.sites = &returns;
	if (uprobe_attach(&request, links, err) < 0)
		return error_code(err);

	costs->emulated_ns = time_calls(fake_allocator_emulated);
	costs->stepped_ns = time_calls(fake_allocator_stepped);

	uint32_t both_ns = time_calls(fake_allocator_returning);

	costs->return_ns = both_ns - MIN(both_ns, costs->emulated_ns);
	return 0;
}
