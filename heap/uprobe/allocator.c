#include "heap/uprobe/allocator.h"

#include "base/text.h"
#include "heap/uprobe/sites.h"
#include "preload/allocator_api.h"

/* The operators jump to these through the PLT, where the search for their returns cannot follow. */
static const char *const operator_tails[] = {
	"_ZN8tcmalloc27allocate_full_cpp_throw_oomEm",
	"_ZN8tcmalloc29allocate_full_cpp_nothrow_oomEm",
	"_ZN8tcmalloc11ThreadCache21FetchFromCentralCacheEjiPFPvmE"
};

/*
 * AllocTracer's two functions, whose parameters' types vary by release. JDK 8 is left out: its
 * first compiler refills buffers without calling them, so whole sites would be missing.
 */
#define JAVA_BUFFER "_ZN11AllocTracer27send_allocation_in_new_tlabEP5Klass"
#define JAVA_LARGE "_ZN11AllocTracer28send_allocation_outside_tlabEP5Klass"

static const struct {
	const char *name;
	enum heap_call call;
} java_functions[] = {
	{ JAVA_BUFFER "PP12HeapWordImplmmP10JavaThread", HEAP_JAVA_BUFFER },
	{ JAVA_LARGE "PP12HeapWordImplmP10JavaThread", HEAP_JAVA_LARGE },
	{ JAVA_BUFFER "PP12HeapWordImplmmP6Thread", HEAP_JAVA_BUFFER },
	{ JAVA_LARGE "PP12HeapWordImplmP6Thread", HEAP_JAVA_LARGE },
	{ JAVA_BUFFER "P8HeapWordmmP6Thread", HEAP_JAVA_BUFFER },
	{ JAVA_LARGE "P8HeapWordmP6Thread", HEAP_JAVA_LARGE },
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
	for (size_t i = 0; call == HEAP_MALLOC && i < allocator->nr_functions; i++)
		if (allocator->functions[i].call == HEAP_MALLOC)
			allocator->functions[i].call = HEAP_SIZE_FIRST;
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

bool allocator_has_malloc(const struct index *index)
{
	return has(index, "malloc");
}

bool allocator_is_glibc(const struct index *index)
{
	return has(index, "gnu_get_libc_version");
}

static bool is_common(const char *name)
{
	return !strcmp(name, "malloc") || !strcmp(name, "calloc") || !strcmp(name, "realloc") ||
	       !strcmp(name, "_Znwm");
}

/* Adds the functions of @table whose names start with @start, each with @prefix before it. */
static void add_table(struct allocator *allocator, const struct index *index, const char *prefix,
		      const char *start, const struct allocator_function *table, size_t count)
{
	uint64_t file_off;

	for (const struct allocator_function *f = table; f < table + count; f++)
		if (text_starts_with(f->name, start) && find(index, prefix, f->name, &file_off))
			add_function(allocator, file_off, f->call, is_common(f->name));
}

static void add_interface(struct allocator *allocator, const struct index *index,
			  const char *prefix)
{
	add_table(allocator, index, prefix, "", allocator_c_functions,
		  ARRAY_SIZE(allocator_c_functions));
	if (*prefix)
		add_table(allocator, index, "", prefix, allocator_own_functions,
			  ARRAY_SIZE(allocator_own_functions));
}

/* A linker keeps only the functions that the program calls, so no one name can be counted on. */
static bool has_interface(const struct index *index, const char *prefix)
{
	struct allocator found = {};
	unsigned int stages = 0;

	if (!*prefix)
		return (has(index, "malloc") && has(index, "free")) ||
		       (has(index, "mallocx") && (has(index, "sdallocx") || has(index, "dallocx")));
	add_interface(&found, index, prefix);
	for (size_t i = 0; i < found.nr_functions; i++)
		stages |= heap_stage_of(found.functions[i].call) == HEAP_RELEASES ? 1 : 2;
	return stages == 3;
}

bool allocator_find(const struct index *index, struct allocator *allocator)
{
	bool has_prefix[ARRAY_SIZE(allocator_prefixes)], is_known = has(index, "mallocx");
	uint64_t file_off;

	for (size_t p = 0; p < ARRAY_SIZE(allocator_prefixes); p++) {
		has_prefix[p] = has_interface(index, allocator_prefixes[p]);
		is_known |= p && has_prefix[p];
	}
	*allocator = (struct allocator){ .well_known = is_known || is_libc(index) };
	for (size_t p = 0; p < ARRAY_SIZE(allocator_prefixes); p++)
		if (has_prefix[p])
			add_interface(allocator, index, allocator_prefixes[p]);
	for (size_t i = 0; i < ARRAY_SIZE(java_functions); i++)
		if (index_find_function(index, java_functions[i].name, &file_off))
			add_function(allocator, file_off, java_functions[i].call, true);
	/*
	 * Beside a C library's malloc, or none, the operators are the standard ones, which call it.
	 */
	if (!has_prefix[0] || is_libc(index))
		return allocator->nr_functions;
	add_table(allocator, index, "", "", allocator_operators, ARRAY_SIZE(allocator_operators));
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
	if (heap_call_is_java(call))
		return 4;
	if (call == HEAP_REALLOCARRAY || call == HEAP_POSIX_MEMALIGN)
		return 3;
	if (call == HEAP_CALLOC || call == HEAP_REALLOC || call == HEAP_MEMALIGN)
		return 2;
	return call == HEAP_FREE_SECOND ? 2 : 1;
}

static void plan_return_sites(const struct allocator *allocator, uint64_t function, int fd,
			      struct probe_plan *plan)
{
	union heap_site site = { .call = HEAP_RETURN_SITE,
				 .budget = allocator->budget,
				 .cost_ns = allocator->costs.stepped_ns };
	uint64_t returns[SITES_MAX_RETURNS];

	for (size_t n = sites_returns(read_code, &fd, function, returns); n > 0; n--)
		uprobe_sites_add(&plan->plain, returns[n - 1], site.cookie, 0);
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
	bool needs_return = heap_stage_of(call) != HEAP_RELEASES && !allocator->entries_only &&
			    !heap_call_is_java(call);

	if (allocator->entries_only && !allocator->functions[nth].common)
		return;
	if (call == HEAP_RETURN_SITE || (by_sites && needs_return))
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

	if (allocator->entries_only)
		site.flags = SITE_ENTRIES_ONLY;
	uprobe_sites_add(&plan->plain, entry.file_off, site.cookie, 0);
	site = (union heap_site){ .call = HEAP_RETURN_PROBE,
				  .budget = allocator->budget,
				  .cost_ns = costs->return_ns };
	if (needs_return && !by_sites)
		uprobe_sites_add(&plan->returns, entry.file_off, site.cookie, 0);
}

int allocator_plan(int fd, const void *input, struct probe_plan *plan, struct error *err)
{
	const struct allocator *allocator = input;

	for (enum heap_stage stage = 0; stage < NR_HEAP_STAGES; stage++)
		for (size_t nth = 0; nth < allocator->nr_functions; nth++)
			if (heap_stage_of(allocator->functions[nth].call) == stage)
				plan_function(allocator, nth, fd, plan);
	if (plan->plain.count == UPROBE_MAX_SITES)
		return error_msg(err, -E2BIG,
				 "its allocator needs too many probes; use --heap-mode inject");
	return 0;
}
