#include "base/hash_seed.h"

#include <pthread.h>

#include "base/random.h"

static uint64_t seed;

static void choose(void)
{
	seed = random_u64();
}

uint64_t hash_seed(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, choose);
	return seed;
}
