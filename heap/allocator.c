#include "heap/allocator.h"

#include "heap/sites.h"

struct function {
	const char *name;
	enum heap_call call;
	bool common;
};

/* Each comes plain, and with the prefixes below. malloc is first, as its probe must go first. */
static const struct function c_functions[] = {
	{ "malloc", HEAP_MALLOC, true },
	{ "calloc", HEAP_CALLOC, true },
	{ "realloc", HEAP_REALLOC, true },
	{ "free", HEAP_FREE },
	{ "reallocarray", HEAP_REALLOCARRAY },
	{ "aligned_alloc", HEAP_MEMALIGN },
	{ "memalign", HEAP_MEMALIGN },
	{ "posix_memalign", HEAP_POSIX_MEMALIGN },
	{ "valloc", HEAP_SIZE_FIRST },
	{ "pvalloc", HEAP_SIZE_FIRST },
	{ "free_sized", HEAP_FREE },
	{ "free_aligned_sized", HEAP_FREE },
	/* jemalloc's and mimalloc's own, which Rust's bindings use. */
	{ "mallocx", HEAP_SIZE_FIRST },
	{ "rallocx", HEAP_REALLOC },
	{ "dallocx", HEAP_FREE },
	{ "sdallocx", HEAP_FREE },
	{ "malloc_aligned", HEAP_SIZE_FIRST },
	{ "zalloc", HEAP_SIZE_FIRST },
	{ "zalloc_aligned", HEAP_SIZE_FIRST },
	{ "realloc_aligned", HEAP_REALLOC },
};

static const char *const prefixes[] = { "", "je_", "_rjem_", "tc_", "mi_" };

/* new, new[], and the four of delete. Each comes with each ending. */
static const char *const operators[] = {
	"_Znwm", "_Znam", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"
};
static const char *const endings[] = { "", "RKSt9nothrow_t", "St11align_val_t",
				       "St11align_val_tRKSt9nothrow_t" };

/* The operators jump to these through the PLT, where the search for their returns cannot follow. */
static const char *const operator_tails[] = {
	"_ZN8tcmalloc27allocate_full_cpp_throw_oomEm",
	"_ZN8tcmalloc29allocate_full_cpp_nothrow_oomEm",
	"_ZN8tcmalloc11ThreadCache21FetchFromCentralCacheEjiPFPvmE", "mi_new_nothrow",
	"mi_new_aligned_nothrow"
};

static bool find(const struct index *index, const char *start, const char *end, uint64_t *file_off)
{
	char name[64];

	snprintf(name, sizeof(name), "%s%s", start, end);
	return index_find_function(index, name, file_off);
}

static bool has(const struct index *index, const char *name)
{
	uint64_t file_off;

	return index_find_function(index, name, &file_off);
}

/* Aliases share an address, which must be probed once. */
static void add_function(struct allocator *allocator, uint64_t file_off, enum heap_call call,
			 bool common)
{
	for (size_t i = 0; i < allocator->nr_functions; i++)
		if (allocator->functions[i].file_off == file_off)
			return;
	/* BPF takes a HEAP_MALLOC to call no other. A second one may be what the first calls. */
	if (call == HEAP_MALLOC && allocator->nr_functions)
		allocator->functions[0].call = HEAP_SIZE_FIRST;
	if (call == HEAP_MALLOC && !allocator->well_known)
		call = HEAP_SIZE_FIRST;
	if (allocator->nr_functions < ALLOCATOR_MAX_FUNCTIONS)
		allocator->functions[allocator->nr_functions++] =
			(typeof(allocator->functions[0])){ file_off, call, common };
}

bool allocator_is_musl_loader(const struct index *index)
{
	return has(index, "__dls2b");
}

/* A program linked statically to glibc may still have a malloc of its own. */
static bool is_libc(const struct index *index)
{
	uint64_t malloc_off, libc_off;

	return (index_find_function(index, "malloc", &malloc_off) &&
		index_find_function(index, "__libc_malloc", &libc_off) && malloc_off == libc_off &&
		has(index, "malloc_trim")) ||
	       allocator_is_musl_loader(index) || has(index, "__malloc_allzerop");
}

bool allocator_find(const struct index *index, struct allocator *allocator)
{
	bool has_operators =
		has(index, "mallocx") || has(index, "tc_malloc") || has(index, "mi_malloc");
	uint64_t file_off;

	*allocator = (struct allocator){ .well_known = has_operators || is_libc(index) ||
						       has(index, "_rjem_mallocx") };
	for (size_t p = 0; p < ARRAY_SIZE(prefixes); p++) {
		if (!find(index, prefixes[p], "malloc", &file_off) ||
		    !find(index, prefixes[p], "free", &file_off))
			continue;
		for (const struct function *f = c_functions;
		     f < c_functions + ARRAY_SIZE(c_functions); f++)
			if (find(index, prefixes[p], f->name, &file_off))
				add_function(allocator, file_off, f->call, f->common);
	}
	/* Beside a C library's malloc, the operators are the standard ones, which call it. */
	if (!allocator->nr_functions || (allocator->well_known && !has_operators))
		return allocator->nr_functions;
	for (size_t o = 0; o < ARRAY_SIZE(operators); o++)
		for (size_t e = 0; e < ARRAY_SIZE(endings); e++)
			if (find(index, operators[o], endings[e], &file_off))
				add_function(allocator, file_off, o < 2 ? HEAP_NEW : HEAP_FREE,
					     !o && !e);
	for (size_t i = 0; i < ARRAY_SIZE(operator_tails); i++)
		if (index_find_function(index, operator_tails[i], &file_off))
			add_function(allocator, file_off, HEAP_RETURN_SITE, false);
	return true;
}

static size_t read_code(void *fd, uint64_t file_off, uint8_t *out, size_t len)
{
	return (size_t)MAX(pread(*(int *)fd, out, len, (off_t)file_off), 0);
}

static unsigned int nr_args(enum heap_call call)
{
	if (call == HEAP_REALLOCARRAY || call == HEAP_POSIX_MEMALIGN)
		return 3;
	return call == HEAP_CALLOC || call == HEAP_REALLOC || call == HEAP_MEMALIGN ? 2 : 1;
}

static void plan_return_sites(const struct allocator *allocator, uint64_t function, int fd,
			      struct probe_plan *plan)
{
	union heap_site site = { .call = HEAP_RETURN_SITE,
				 .budget = allocator->budget,
				 .cost_ns = allocator->costs.stepped_ns };
	uint64_t returns[SITES_MAX_RETURNS];

	for (size_t n = sites_returns(read_code, &fd, function, returns); n > 0; n--)
		uprobe_sites_add(&plan->full, returns[n - 1], site.cookie, 0);
}

static void plan_function(const struct allocator *allocator, size_t nth, int fd,
			  struct probe_plan *plan)
{
	uint64_t function = allocator->functions[nth].file_off;
	enum heap_call call = allocator->functions[nth].call;
	/*
	 * A return probe replaces the return address. An exception cannot pass that, and a switch
	 * of stacks confuses the kernel into killing the thread. Probing each return instruction is
	 * slower, and harmless.
	 */
	bool by_sites = call == HEAP_NEW || !allocator->well_known || allocator->no_return_probes;

	if (call == HEAP_RETURN_SITE || (by_sites && call != HEAP_FREE))
		plan_return_sites(allocator, function, fd, plan);
	if (call == HEAP_RETURN_SITE)
		return;

	struct site entry = sites_entry(read_code, &fd, function, nr_args(call));
	const struct trap_costs *costs = &allocator->costs;
	union heap_site site = { .call = call,
				 .flags = by_sites ? SITE_RETURNS_BY_SITES : 0,
				 .budget = allocator->budget,
				 .cost_ns =
					 entry.emulated ? costs->emulated_ns : costs->stepped_ns };

	uprobe_sites_add(&plan->full, entry.file_off, site.cookie, 0);
	if (call == HEAP_FREE)
		return;
	site.flags = SITE_ENTRIES_ONLY;
	if (allocator->functions[nth].common || !allocator->few_entries)
		uprobe_sites_add(&plan->entries, entry.file_off, site.cookie, 0);
	site = (union heap_site){ .call = HEAP_RETURN_PROBE,
				  .budget = allocator->budget,
				  .cost_ns = costs->return_ns };
	if (!by_sites)
		uprobe_sites_add(&plan->full_returns, entry.file_off, site.cookie, 0);
}

int allocator_plan(int fd, const void *input, struct probe_plan *plan, struct error *err)
{
	const struct allocator *allocator = input;

	for (size_t nth = 0; nth < allocator->nr_functions; nth++)
		plan_function(allocator, nth, fd, plan);
	if (plan->full.count == UPROBE_MAX_SITES)
		return error_msg(err, -E2BIG,
				 "its allocator needs too many probes; use --heap-mode inject");
	return 0;
}
