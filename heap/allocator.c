#include "heap/allocator.h"

#include "bpf/shared.h"

static const struct {
	const char *name;
	enum heap_call call;
} functions[] = {
	{ "free", HEAP_FREE },
	{ "malloc", HEAP_MALLOC },
	{ "calloc", HEAP_CALLOC },
	{ "realloc", HEAP_REALLOC },
	{ "reallocarray", HEAP_REALLOCARRAY },
	{ "aligned_alloc", HEAP_MEMALIGN },
	{ "memalign", HEAP_MEMALIGN },
	{ "posix_memalign", HEAP_POSIX_MEMALIGN },
	{ "valloc", HEAP_MALLOC },
	{ "pvalloc", HEAP_MALLOC },
};

/* Aliases share an address, which must be probed once. */
static void add_site(struct uprobe_sites *sites, uint64_t file_off, enum heap_call call)
{
	for (size_t i = 0; i < sites->count; i++)
		if (sites->file_offs[i] == file_off)
			return;
	sites->file_offs[sites->count] = file_off;
	sites->cookies[sites->count++] = call;
}

bool allocator_find(const struct index *index, struct allocator *allocator)
{
	uint64_t file_off;

	*allocator = (struct allocator){};
	if (!index_find_function(index, "malloc", &file_off) ||
	    !index_find_function(index, "free", &file_off))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		if (!index_find_function(index, functions[i].name, &file_off))
			continue;
		add_site(&allocator->calls, file_off, functions[i].call);
		if (functions[i].call != HEAP_FREE)
			add_site(&allocator->returns, file_off, functions[i].call);
	}
	return true;
}
