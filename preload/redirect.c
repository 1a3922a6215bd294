#include "preload/redirect.h"

#include "preload/redirect_abi.h"
#include "preload/redirect_slots.h"
#include "preload/sampler.h"

#define MAX_GROUP 24

/* A block must never be seen to be allocated while its release could be missed. */
enum group {
	RELEASES,
	RESIZES,
	ALLOCATES,
	NR_GROUPS,
};

/* clang-format off */
static const char *const names[NR_GROUPS][MAX_GROUP] = {
	[RELEASES] = {
		"free", "free_sized", "free_aligned_sized", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm",
		"sdallocx", "dallocx", "_ZdlPvRKSt9nothrow_t", "_ZdaPvRKSt9nothrow_t",
		"_ZdlPvSt11align_val_t", "_ZdaPvSt11align_val_t",
		"_ZdlPvmSt11align_val_t", "_ZdaPvmSt11align_val_t",
		"_ZdlPvSt11align_val_tRKSt9nothrow_t", "_ZdaPvSt11align_val_tRKSt9nothrow_t" },
	[RESIZES] = { "realloc", "reallocarray" },
	[ALLOCATES] = {
		"malloc", "calloc", "aligned_alloc", "memalign", "valloc", "pvalloc",
		"posix_memalign", "_Znwm", "_Znam", "_ZnwmRKSt9nothrow_t", "_ZnamRKSt9nothrow_t",
		"_ZnwmSt11align_val_t", "_ZnamSt11align_val_t",
		"_ZnwmSt11align_val_tRKSt9nothrow_t", "_ZnamSt11align_val_tRKSt9nothrow_t" },
};
/* clang-format on */

/* From the allocator's functions to ours. Fixed once the library is loaded. */
static struct swap swaps[NR_GROUPS][MAX_GROUP];
static size_t counts[NR_GROUPS];
static bool ready, preloaded;

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

void *redirect_original(void *addr)
{
	for (enum group group = 0; group < NR_GROUPS; group++)
		for (size_t i = 0; i < counts[group]; i++)
			if (swaps[group][i].to == (uintptr_t)addr)
				return (void *)swaps[group][i].from;
	return addr;
}

/* Stops early, with 1, if we come before libc. */
static int find_self(struct dl_phdr_info *object, size_t size, void *ctx)
{
	struct dynamic dynamic = dynamic_of(object), *self = ctx;

	if (dynamic.base == (uintptr_t)__ehdr_start)
		*self = dynamic;
	return self->entries && dynamic_find(&dynamic, "__libc_start_main");
}

__attribute__((constructor)) static void find_swaps(void)
{
	struct dynamic self = {};

	preloaded = dl_iterate_phdr(find_self, &self);

	uintptr_t allocator = symbols_find_next("malloc").object;

	for (enum group group = 0; group < NR_GROUPS && !preloaded; group++) {
		for (const char *const *name = names[group]; *name; name++) {
			struct symbol theirs = symbols_find_next(*name);
			const ElfW(Sym) *ours = dynamic_find(&self, *name);

			/* Operators that are not the allocator's own will call malloc. */
			if (!ours || !theirs.addr || (**name == '_' && theirs.object != allocator))
				continue;
			swaps[group][counts[group]++] =
				(struct swap){ *name, (uintptr_t)theirs.addr,
					       self.base + ours->st_value };
		}
	}
	__atomic_store_n(&ready, true, __ATOMIC_RELEASE);
}

EXPORT int smolder_heap_stop(void);
EXPORT int smolder_heap_start(void);

static int stop(void)
{
	int result = REDIRECT_DONE;

	for (int group = NR_GROUPS - 1; group >= 0 && result == REDIRECT_DONE; group--) {
		struct swap back[MAX_GROUP];

		for (size_t i = 0; i < counts[group]; i++) {
			const struct swap *swap = &swaps[group][i];

			back[i] = (struct swap){ swap->name, swap->to, swap->from };
		}
		result = redirect_slots_swap(back, counts[group]);
	}
	return result;
}

static int start(void)
{
	int result = counts[ALLOCATES] ? REDIRECT_DONE : REDIRECT_UNSUPPORTED;

	/* Twice: a thread that was binding a slot lazily may have stored what it found before. */
	for (int i = 0; i < 2 * NR_GROUPS && result == REDIRECT_DONE; i++)
		result = redirect_slots_swap(swaps[i % NR_GROUPS], counts[i % NR_GROUPS]);
	if (result != REDIRECT_DONE)
		stop();
	return result;
}

__attribute__((used)) static void turn(bool on, int *result)
{
	if (!__atomic_load_n(&ready, __ATOMIC_ACQUIRE))
		*result = REDIRECT_LOADER_BUSY;
	else
		*result = preloaded ? REDIRECT_DONE : on ? start() : stop();
}

/* These two are for a debugger. The agent needs no symbols: it calls through the marker. */
int smolder_heap_start(void)
{
	int result;

	turn(true, &result);
	return result;
}

int smolder_heap_stop(void)
{
	int result;

	turn(false, &result);
	return result;
}

__asm__(".pushsection .text\n"
	".balign 4\n"
	".ascii \"" REDIRECT_MARKER "\"\n" ARCH_JUMP " turn\n"
	".popsection");
