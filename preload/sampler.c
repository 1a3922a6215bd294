#include "preload/sampler.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "bpf/abi/heap_odds.h"

#define STRING(x) #x
#define NUMBER(x) STRING(x)

/* With no agent, each thread looks for one after this many bytes. */
#define POLL_BYTES 65536
#define BUCKET_SLOTS 8
/* A bucket spills into the next. */
#define SEARCH_SLOTS (2 * BUCKET_SLOTS)
/*
 * A sample and its free cost some microseconds, and a loop on large blocks could take one at every
 * turn. So a thread may take a burst of them and then one in each period; for each step that it
 * runs further ahead, it samples half as densely.
 */
#define SAMPLE_PERIOD_NS 500000
#define BURST_SAMPLES 24576
#define STEP_SAMPLES 512
#define MAX_MEAN (UINT64_C(1) << 31)

__thread struct sampler_thread sampler_thread;
uint8_t sampler_counts[SAMPLER_BUCKETS];
uint8_t sampler_dense;
bool sampler_misses_frees;
/* The kernel updates the first writable mapping of the file's page, so no other may share it. */
volatile struct library_switches sampler_switches
	__attribute__((aligned(ARCH_MAX_PAGE_SIZE))) = { .marker = LIBRARY_SWITCHES_MARKER };

static uint32_t tags[SAMPLER_BUCKETS * BUCKET_SLOTS + BUCKET_SLOTS];
static uint64_t seeds;

#define SITES(count) \
	".fill " NUMBER(count) ", " NUMBER(ARCH_IDLE_INSN_SIZE) ", " NUMBER(ARCH_IDLE_INSN) "\n"

/* clang-format off */
__asm__(".pushsection .text\n"
	".balign 64\n"
	"0: .ascii \"" LIBRARY_SITES_MARKER "\"\n"
	".org 0b + " NUMBER(LIBRARY_EVENT_SITE) "\n"
	".hidden smolder_heap_event\n"
	".globl smolder_heap_event\n"
	".type smolder_heap_event, @function\n"
	"smolder_heap_event: .cfi_startproc\n"
	SITES(1)
	"ret\n"
	".cfi_endproc\n"
	".size smolder_heap_event, . - smolder_heap_event\n"
	".org 0b + " NUMBER(LIBRARY_SWITCH_SITES) ", 0x90\n"
	SITES(LIBRARY_NR_SWITCHES)
	".popsection");
/* clang-format on */
__attribute__((visibility("hidden"))) void smolder_heap_event(void *block, size_t size,
							      uint64_t mean, uint64_t event);

static uint64_t scramble(uint64_t x)
{
	x = (x ^ (x >> 32)) * UINT64_C(0xd6e8feb86659fd93);
	x = (x ^ (x >> 32)) * UINT64_C(0xd6e8feb86659fd93);
	return x ^ (x >> 32);
}

void sampler_seed(uint32_t seed)
{
	__atomic_add_fetch(&seeds, scramble(seed), __ATOMIC_RELAXED);
}

static uint64_t next_random(void)
{
	struct sampler_thread *thread = &sampler_thread;

	/*
	 * The randomness is that of the address space's layout: asking the kernel could be fatal.
	 */
	if (!thread->random)
		thread->random = scramble((uintptr_t)thread) +
				 scramble(__atomic_add_fetch(&seeds, 1, __ATOMIC_RELAXED));
	thread->random += UINT64_C(0x9e3779b97f4a7c15);
	return scramble(thread->random);
}

/* An exponential variate, plus one. In integers, to leave the floating-point flags alone. */
static uint64_t draw_gap(uint64_t mean)
{
	const uint64_t ln2 = 2977044472; /* with 32 fractional bits, as is minus_log2 */
	uint64_t random = next_random() | 1;
	int zeroes = __builtin_clzll(random);
	uint64_t mantissa = (random << zeroes) >> 32; /* from 1 to 2, with 31 fractional bits */
	uint64_t minus_log2 = (uint64_t)(zeroes + 1) << 32;

	/* Each squaring gives one more bit of the logarithm. */
	for (uint64_t bit = UINT64_C(1) << 31; bit >= 16; bit >>= 1) {
		mantissa = mantissa * mantissa >> 31;
		if (mantissa >> 32) {
			mantissa >>= 1;
			minus_log2 -= bit;
		}
	}
	return (uint64_t)((unsigned __int128)minus_log2 * ln2 * mean >> 64) + 1;
}

static uint64_t command_mean(void)
{
	static uint64_t mean;
	uint64_t value = __atomic_load_n(&mean, __ATOMIC_RELAXED);

	if (!value && !environ)
		return UINT64_MAX; /* a sanitizer allocates before libc has started */
	if (!value) {
		for (const char *at = getenv(LIBRARY_RATE_VARIABLE); at && *at >= '0' && *at <= '9';
		     at++)
			value = (value * 10 + (uint64_t)(*at - '0')) & INT32_MAX;
		value = value ? value : UINT64_MAX;
		__atomic_store_n(&mean, value, __ATOMIC_RELAXED);
	}
	return value;
}

/* The densest that any agent asks for, among the means of at least @least. 0 if there is none. */
static uint64_t wanted_mean(uint64_t least)
{
	uint64_t mean = sampler_switches.on[LIBRARY_COMMAND_SWITCH] ? command_mean() : UINT64_MAX;

	if (mean < least)
		mean = UINT64_MAX;
	for (int k = __builtin_ctzll(least); k < LIBRARY_RATE_SWITCHES && UINT64_C(1) << k < mean;
	     k++)
		if (sampler_switches.on[k])
			return UINT64_C(1) << k;
	return mean == UINT64_MAX ? 0 : mean;
}

/* The coarse clock is read from memory, with no system call. Its function may be interposed. */
static uint64_t coarse_now_ns(void)
{
	struct timespec now;

	sampler_thread.depth++;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	sampler_thread.depth--;
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/*
 * A sample point at @mean lies in a block, with @rest bytes after it. Returns the mean that the
 * thread can afford if the block holds a point at that mean too, and otherwise 0.
 */
static uint64_t afford(uint64_t mean, uint64_t rest)
{
	struct sampler_thread *thread = &sampler_thread;
	uint64_t now_ns = coarse_now_ns();

	thread->paid_until_ns = MAX(thread->paid_until_ns, now_ns);

	uint64_t owed = (thread->paid_until_ns - now_ns) / SAMPLE_PERIOD_NS;
	uint64_t halvings = (owed - MIN(owed, BURST_SAMPLES)) / STEP_SAMPLES, sparser = mean;

	for (; halvings && sparser * 2 <= MAX_MEAN; halvings--)
		sparser *= 2;
	/* Either that point is one of the sparser ones, or a later one is. */
	if (sparser > mean && next_random() % (sparser / mean) && rest < draw_gap(sparser))
		return 0;
	thread->paid_until_ns += SAMPLE_PERIOD_NS;
	return sparser;
}

uint64_t sampler_decide(size_t size)
{
	struct sampler_thread *thread = &sampler_thread;
	uint64_t mean = wanted_mean(1);
	uint8_t dense = mean && mean < LIBRARY_DENSE_BELOW;

	if (dense != __atomic_load_n(&sampler_dense, __ATOMIC_RELAXED))
		__atomic_store_n(&sampler_dense, dense, __ATOMIC_RELAXED);
	if (mean <= 1) {
		thread->left = mean ? 0 : POLL_BYTES;
		thread->mean = mean;
		return thread->depth ? 0 : mean;
	}

	/* It is sampled at the rate of the gap that ran out. With none, draw its own. */
	uint64_t gap_mean = thread->mean > 1 ? thread->mean : mean;
	uint64_t gap = thread->mean > 1 ? thread->left : draw_gap(mean);

	thread->left = draw_gap(mean);
	thread->mean = mean;
	if (thread->depth || size < gap)
		return 0;
	/* Whoever asks for nearly every call means it. */
	return gap_mean < LIBRARY_DENSE_BELOW ? gap_mean : afford(gap_mean, size - gap);
}

/* Replaces one @from with @to among the slots that @hash may use. */
static bool swap_tag(uint64_t hash, uint32_t from, uint32_t to)
{
	uint32_t *slot = &tags[(hash >> 48) * BUCKET_SLOTS];

	for (int i = 0; i < SEARCH_SLOTS; i++, slot++)
		if (__atomic_load_n(slot, __ATOMIC_RELAXED) == from &&
		    __sync_bool_compare_and_swap(slot, from, to))
			return true;
	return false;
}

/* Never 0, since a block's address is even. */
static uint32_t tag_of(uint64_t hash)
{
	return (uint32_t)(hash >> 16) | 1;
}

static bool remember(const void *block)
{
	uint64_t hash = sampler_hash(block);

	if (!swap_tag(hash, 0, tag_of(hash)))
		return false;
	__atomic_fetch_add(&sampler_counts[hash >> 48], 1, __ATOMIC_RELAXED);
	return true;
}

/*
 * A dense agent needs no block remembered, but a sparse one beside it does: it may stay when the
 * dense one goes. It will keep only blocks whose @dice are low enough, so those are remembered.
 */
static bool interests_sparse_agent(size_t size, uint64_t mean, uint32_t dice)
{
	uint64_t sparse = wanted_mean(LIBRARY_DENSE_BELOW);

	return sparse && heap_dice_keep(dice, heap_odds(size, mean), heap_odds(size, sparse));
}

void *sampler_allocated(void *block, size_t size, uint64_t mean)
{
	if (!block || !mean)
		return block;

	uint32_t dice = ((uint32_t)next_random() & ~LIBRARY_REMEMBERED) | LIBRARY_DICE_CAST;
	bool is_dense = mean < LIBRARY_DENSE_BELOW;

	if ((!is_dense || interests_sparse_agent(size, mean, dice)) && remember(block))
		dice |= LIBRARY_REMEMBERED;

	bool is_tracked = (is_dense || (dice & LIBRARY_REMEMBERED)) && !sampler_misses_frees;

	smolder_heap_event(block, size, (uint64_t)dice << 32 | mean,
			   is_tracked ? LIBRARY_ALLOCATED : LIBRARY_ALLOCATED_UNTRACKED);
	return block;
}

bool sampler_release(void *block, enum library_event event)
{
	uint64_t hash = sampler_hash(block);
	uint8_t count = __atomic_load_n(&sampler_counts[hash >> 48], __ATOMIC_RELAXED);
	bool known = count && swap_tag(hash, tag_of(hash), 0);

	if (known)
		__atomic_fetch_sub(&sampler_counts[hash >> 48], 1, __ATOMIC_RELAXED);
	if (!block || !(known || __atomic_load_n(&sampler_dense, __ATOMIC_RELAXED)))
		return false;
	smolder_heap_event(block, 0, 0, event);
	return true;
}

void sampler_not_moved(void *block)
{
	if (remember(block))
		smolder_heap_event(block, 0, 0, LIBRARY_NOT_MOVED);
}

static void before_fork(void)
{
	__atomic_add_fetch(&seeds, 1, __ATOMIC_RELAXED);
}

/* Or every child of one parent would sample the same allocations. */
static void in_child(void)
{
	seeds = scramble(seeds);
	sampler_thread = (struct sampler_thread){ .depth = sampler_thread.depth,
						  .paid_until_ns = sampler_thread.paid_until_ns };
}

/* glibc's name for pthread_atfork in every version; musl has only the standard one. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((weak)) int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);
__attribute__((weak)) int pthread_atfork(void (*)(void), void (*)(void), void (*)(void));

__attribute__((constructor)) static void start(void)
{
	sampler_thread.left = sampler_thread.mean = 0; /* the environment can be read now */
	if (__register_atfork)
		__register_atfork(before_fork, NULL, in_child, NULL);
	else if (pthread_atfork)
		pthread_atfork(before_fork, NULL, in_child);
}
