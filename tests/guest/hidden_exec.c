/*
 * Runs exec on a CPU that has just come online. Built twice, at the same addresses, with two names
 * for SECOND, which only the second program calls.
 * Usage: FIRST-PROGRAM SECOND-PROGRAM
 */
#include <fcntl.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

#define SPIN(seconds)                                                \
	for (time_t end = time(NULL) + (seconds); time(NULL) < end;) \
		for (volatile int i = 0; i < 100000; i++)

__attribute__((noinline)) void before_exec(void)
{
	SPIN(3);
}

__attribute__((noinline)) void SECOND(void)
{
	SPIN(4);
}

static int move_to(int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	return sched_setaffinity(0, sizeof(only), &only);
}

int main(int argc, char **argv)
{
	if (move_to(0) < 0)
		return 1;
	if (argc == 1) {
		SECOND();
		return 0;
	}
	before_exec();
	if (write(open("/sys/devices/system/cpu/cpu1/online", O_WRONLY), "1", 1) == 1 &&
	    move_to(1) == 0)
		execlp(argv[1], argv[1], NULL);
	return 1;
}
