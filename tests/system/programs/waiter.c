/* waiter MODE MILLISECONDS: waits in known ways, and prints the nanoseconds that each took. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline, noclone))
#define MS 1000000L

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];

static long read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static long now_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

/* The time that this thread has spent off the CPU, plus a constant. */
static long off_ns(void)
{
	return now_ns() - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static void rest(long ns)
{
	nanosleep(&(struct timespec){ ns / (1000 * MS), ns % (1000 * MS) }, NULL);
}

NOINLINE static void sleeps(long ns)
{
	rest(ns);
}

/* The middle of the array is not in memory until somebody reads it. */
NOINLINE static void sleeps_below_a_hole(long ns)
{
	char hole[128 << 10];
	char *page = (char *)((unsigned long)(hole + sizeof(hole) / 2) & -(long)getpagesize());

	madvise(page, (size_t)getpagesize(), MADV_DONTNEED);
	printf("hole at %p\n", page);
	fflush(stdout);
	rest(ns);
}

NOINLINE static void waits_for_lock(void)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
}

NOINLINE static void computes(long ns)
{
	for (long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + ns;
	     read_clock(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

NOINLINE static void competes(long end)
{
	while (now_ns() < end)
		computes(10 * MS);
}

static void pass(int to, int from)
{
	char byte = 0;

	if ((to >= 0 && write(to, &byte, 1) != 1) || (from >= 0 && read(from, &byte, 1) != 1))
		exit(1);
}

static void *holder(void *unused)
{
	for (;;) {
		pass(-1, there[0]);
		pthread_mutex_lock(&lock);
		pass(back[1], -1);
		rest(200 * MS);
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

static void *echo(void *unused)
{
	for (pass(-1, there[0]);;)
		pass(back[1], there[0]);
	return unused;
}

NOINLINE static void chatters(void)
{
	for (int i = 0; i < 5000; i++)
		pass(there[1], back[0]);
}

static void *spinner(void *unused)
{
	computes(1000000 * MS);
	return unused;
}

static void start(void *(*run)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, NULL);
	pthread_setname_np(thread, "other");
}

static void stay_on_one_cpu(void)
{
	cpu_set_t set = {};

	CPU_SET(sched_getcpu(), &set);
	sched_setaffinity(0, sizeof(set), &set);
}

#define TIMED(total, call) (total -= off_ns(), call, total += off_ns())

int main(int argc, char **argv)
{
	long ms = argc == 3 ? atol(argv[2]) : 0, end = now_ns() + ms * MS;
	long slept = 0, chatted = 0, computed = 0;

	if (!ms || pipe(there) || pipe(back))
		return 2;
	puts("ready");
	fflush(stdout);
	if (strcmp(argv[1], "mix") == 0) {
		start(holder);
		for (long i = 0; i < ms / 1000; i++) {
			sleeps(300 * MS);
			pass(there[1], back[0]);
			waits_for_lock();
			computes(500 * MS);
		}
	} else if (strcmp(argv[1], "chatter") == 0) {
		stay_on_one_cpu();
		start(echo);
		while (now_ns() < end) {
			TIMED(chatted, chatters());
			TIMED(slept, sleeps(5 * MS));
		}
	} else if (strcmp(argv[1], "compete") == 0) {
		stay_on_one_cpu();
		start(spinner);
		TIMED(computed, competes(end));
	} else if (strcmp(argv[1], "hole") == 0) {
		sleeps_below_a_hole(ms * MS);
	} else {
		sleeps(ms * MS);
	}
	printf("%ld %ld %ld\n", slept, chatted, computed);
	return 0;
}
