/* A service that is mostly idle: it burns ARGV[1] microseconds of CPU every two seconds. */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

#define PERIOD_US 2000000

int main(int argc, char **argv)
{
	uint64_t burn_ns = argc > 1 ? strtoull(argv[1], NULL, 10) * NS_PER_US : 0;

	usleep((useconds_t)getpid() * 7919 % PERIOD_US);
	for (;;) {
		uint64_t until_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + burn_ns;

		while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
			for (volatile int i = 0; i < 20000; i++)
				continue;
		usleep(PERIOD_US);
	}
}
