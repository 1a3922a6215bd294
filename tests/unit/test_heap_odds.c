#include "bpf/abi/heap_odds.h"

#include <math.h>

#include "tests/unit/check.h"

TEST(heap_odds_follow_the_exponential_and_weights_undo_them)
{
	for (int round = 0; round < 100000; round++) {
		uint64_t mean = 2 + (check_random() >> (44 + check_random() % 20));
		uint64_t size = 1 + (check_random() >> (36 + check_random() % 28));
		uint64_t odds = heap_odds(size, mean);
		double chance = (double)odds / ODDS_ONE,
		       want = -expm1(-(double)size / (double)mean);

		CHECK(odds <= ODDS_ONE && fabs(chance / want - 1) < 0.005);
		CHECK(fabs((double)heap_count(odds) / COUNT_ONE * chance - 1) < 1e-4);
		CHECK(fabs((double)heap_bytes(size, odds) * chance - (double)size) <=
		      0.5 + 1e-4 * (double)size);
	}
}

TEST(heap_odds_are_certain_with_sampling_off_and_for_huge_blocks)
{
	CHECK_EQ(heap_odds(0, 1), ODDS_ONE);
	CHECK_EQ(heap_bytes(0, ODDS_ONE), 0);
	CHECK_EQ(heap_count(ODDS_ONE), COUNT_ONE);
	CHECK_EQ(heap_odds(1ULL << 60, 1 << 30), ODDS_ONE);
	CHECK(heap_odds(0, 1ULL << 31) > 0);
}
