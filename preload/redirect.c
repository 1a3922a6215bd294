/*
 * Putting hooks in front of the process's allocators: libc, and each shared library ahead of it
 * that defines malloc. It changes the allocators' own symbols and every slot that was bound to
 * them, so it does not matter how a caller finds a function: by its PLT, by RTLD_DEEPBIND or by
 * dlsym(). A preloaded library does this as it starts, and an injected one when the agent says so.
 */
#include <errno.h>

#include "preload/allocator_api.h"
#include "preload/hooks.h"
#include "preload/malloc.h"
#include "preload/python.h"
#include "preload/redirect_abi.h"
#include "preload/redirect_slots.h"
#include "preload/sampler.h"

#define MAX_SWAPS 128

/* From the allocators' functions to their hooks. Fixed once the library is loaded. */
static struct swap swaps[NR_HEAP_STAGES][MAX_SWAPS];
static size_t counts[NR_HEAP_STAGES], nr_allocators;
static bool ready, preloaded, is_incomplete;

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

static void add_swap(const struct dynamic *object, const char *name, enum heap_call call)
{
	const ElfW(Sym) *symbol = dynamic_find(object, name);
	enum heap_stage stage = heap_stage_of(call);

	if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
		return;

	uintptr_t original = object->base + symbol->st_value;
	uintptr_t hook = malloc_hook_for(original) ?: hooks_for(original, call);

	if (hook && counts[stage] < MAX_SWAPS)
		swaps[stage][counts[stage]++] = (struct swap){ symbol, original, hook };
	else
		is_incomplete = true;
}

/* Not by snprintf(), which the program may have replaced, and which may allocate. */
static void add_prefixed(const struct dynamic *object, const char *prefix)
{
	for (size_t i = 0; i < ARRAY_SIZE(allocator_c_functions); i++) {
		char name[sizeof(allocator_prefixes[0]) + sizeof(allocator_c_functions[0].name)];
		size_t len = 0;

		for (const char *at = prefix; *at; at++)
			name[len++] = *at;
		for (const char *at = allocator_c_functions[i].name; (name[len++] = *at);)
			at++;
		add_swap(object, name, allocator_c_functions[i].call);
	}
}

static void add_allocator(const struct dynamic *object)
{
	nr_allocators++;
	for (size_t i = 0; i < ARRAY_SIZE(allocator_prefixes); i++)
		add_prefixed(object, allocator_prefixes[i]);
	add_prefixed(object, "__libc_");
	for (size_t i = 0; i < ARRAY_SIZE(allocator_own_functions); i++)
		add_swap(object, allocator_own_functions[i].name, allocator_own_functions[i].call);
	for (size_t i = 0; i < ARRAY_SIZE(allocator_operators); i++)
		add_swap(object, allocator_operators[i].name, allocator_operators[i].call);
}

struct survey {
	size_t nr_objects;
	bool has_earlier_copy;
};

/* The program itself comes first. It calls its own functions directly, so they take uprobes. */
static int survey_object(struct dl_phdr_info *info, size_t size, void *ctx)
{
	struct survey *survey = ctx;
	struct dynamic object = dynamic_of(info);

	if (!survey->nr_objects++)
		return 0;
	if (object.base == (uintptr_t)__ehdr_start)
		preloaded = true;
	else if (dynamic_find(&object, SYMBOLS_OWN_MARK))
		survey->has_earlier_copy |= !preloaded;
	else if (dynamic_find(&object, "malloc"))
		add_allocator(&object);
	return dynamic_find(&object, "__libc_start_main") != NULL;
}

static int stop(void)
{
	int result = REDIRECT_DONE;

	python_stop();
	for (int stage = NR_HEAP_STAGES - 1; stage >= 0 && result == REDIRECT_DONE; stage--)
		result = redirect_slots_swap(swaps[stage], counts[stage], SWAP_BACK);
	return result;
}

/* A thread that was binding a slot lazily may have stored what it found before a first round. */
static int start(int rounds)
{
	int result =
		counts[HEAP_ALLOCATES] && !is_incomplete ? REDIRECT_DONE : REDIRECT_UNSUPPORTED;

	for (int i = 0; i < rounds * NR_HEAP_STAGES && result == REDIRECT_DONE; i++)
		result = redirect_slots_swap(swaps[i % NR_HEAP_STAGES], counts[i % NR_HEAP_STAGES],
					     SWAP_FORTH);
	if (result == REDIRECT_DONE)
		python_start();
	else
		stop();
	return result;
}

__attribute__((constructor)) static void load(void)
{
	struct survey survey = {};
	int saved_errno = errno;

	dl_iterate_phdr(survey_object, &survey);
	/*
	 * A policy may forbid the changes. The exported functions are enough to see libc's
	 * blocks go back, but another allocator has other ways.
	 */
	if (preloaded && !survey.has_earlier_copy && start(1) != REDIRECT_DONE) {
		sampler_misses_frees = nr_allocators > 1;
		python_start();
	}
	errno = saved_errno;
	__atomic_store_n(&ready, true, __ATOMIC_RELEASE);
}

__attribute__((used)) static void turn(bool on, int *result)
{
	sampler_seed((uint32_t)*result);
	if (!__atomic_load_n(&ready, __ATOMIC_ACQUIRE))
		*result = REDIRECT_LOADER_BUSY;
	else
		*result = preloaded ? REDIRECT_DONE : on ? start(2) : stop();
}

/* These two are for a debugger. The agent needs no symbols: it calls through the marker. */
EXPORT int smolder_heap_start(void);
EXPORT int smolder_heap_stop(void);

int smolder_heap_start(void)
{
	int result = 0;

	turn(true, &result);
	return result;
}

int smolder_heap_stop(void)
{
	int result = 0;

	turn(false, &result);
	return result;
}

__asm__(".pushsection .text\n"
	".balign 4\n"
	".ascii \"" REDIRECT_MARKER "\"\n" ARCH_JUMP " turn\n"
	".popsection");
