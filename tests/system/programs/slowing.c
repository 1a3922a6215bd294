/*
 * Serves 50 requests a second in three functions. After a line on stdin, parses() takes 30% longer.
 * It has time to spare, so a busy machine does not change its traffic.
 */
#include <poll.h>

#include "workload.h"

#define STEP_MS 4.0
#define PERIOD_NS 20000000

FRAME void parses(double ms)
{
	spin(ms);
}

FRAME void renders(double ms)
{
	spin(ms);
}

FRAME void compresses(double ms)
{
	spin(ms);
}

int main(void)
{
	struct timespec due;

	say_ready();
	clock_gettime(CLOCK_MONOTONIC, &due);
	for (;;) {
		parses(STEP_MS * (poll(&(struct pollfd){ .events = POLLIN }, 1, 0) ? 1.3 : 1));
		renders(STEP_MS);
		compresses(STEP_MS);
		due.tv_sec += (due.tv_nsec + PERIOD_NS) / 1000000000;
		due.tv_nsec = (due.tv_nsec + PERIOD_NS) % 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
	}
}
