/*
 * One kind of load, of a given size: stress-load KIND COUNT BUSY HOT
 *
 * Its COUNT units use BUSY thousandths of a core between them, and a thread named "hot" uses HOT
 * thousandths in hottest(). It writes a byte to stdout for each unit that it has started. They
 * set to work when stdin ends, so that the first do not hold up the start of the last.
 */
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compiler.h"

#define FRAME __attribute__((noinline, noclone))
/* Each process or thread runs about this often. */
#define ROUND_NS (4 * NS_PER_SEC)
#define BURST_NS NS_PER_MS
#define THREAD_STACK_BYTES ((size_t)128 * 1024)
#define SPINS 20000
#define SPAWNERS 4
#define FORKS_IN_STACK 24

static long count, busy, hot;
static char *program;

static void require(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

static void tell_of_unit(void)
{
	require(write(STDOUT_FILENO, ".", 1) == 1, "write");
}

static void wait_for_start(void)
{
	char byte;

	require(read(STDIN_FILENO, &byte, 1) == 0, "read");
}

/* It refers to nothing outside itself, so it runs wherever its page is mapped. */
static FRAME __attribute__((aligned(64))) void spin(void)
{
	for (int i = 0; i < SPINS; i++)
		__asm__ volatile("");
}

/* For a random time, so that nothing keeps step with the sampling clock. */
static void rest(uint64_t mean_ns, unsigned int *seed)
{
	struct timespec pause = timespec_from_ns(mean_ns * (rand_r(seed) % 2001) / 1000);

	nanosleep(&pause, NULL);
}

static FRAME void work(void (*step)(void), uint64_t burst_ns, uint64_t rest_ns, unsigned int seed)
{
	wait_for_start();
	for (;;) {
		rest(rest_ns, &seed);
		/* Not by CPU time, or work would pile up on a machine that is too busy for it. */
		for (uint64_t until_ns = clock_mono_ns() + burst_ns; clock_mono_ns() < until_ns;)
			step();
	}
}

static void work_at(void (*step)(void), long thousandths)
{
	work(step, BURST_NS, BURST_NS * (1000 - MIN(thousandths, 1000)) / thousandths, gettid());
}

static void work_as_unit(void)
{
	tell_of_unit();
	work(spin, ROUND_NS * busy / 1000 / count, ROUND_NS, gettid());
}

static FRAME void *hottest(void *unused)
{
	prctl(PR_SET_NAME, "hot");
	work_at(spin, hot);
	return NULL;
}

static void start_thread(void *(*run)(void *))
{
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, THREAD_STACK_BYTES);
	errno = pthread_create(&thread, &attr, run, NULL);
	require(!errno, "start a thread");
	pthread_attr_destroy(&attr);
}

static void processes(void)
{
	for (long i = 0; i < count; i++) {
		pid_t pid = fork();

		require(pid >= 0, "fork");
		if (!pid)
			work_as_unit();
	}
}

/* The programs are binary-0 and so on, in the working directory. */
static void binaries(void)
{
	char path[32], count_text[32], busy_text[32];
	char *argv[] = { path, "unit", count_text, busy_text, "0", NULL };
	pid_t pid;

	snprintf(count_text, sizeof(count_text), "%ld", count);
	snprintf(busy_text, sizeof(busy_text), "%ld", busy);
	for (long i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "./binary-%ld", i);
		errno = posix_spawn(&pid, path, NULL, NULL, argv, environ);
		require(!errno, path);
	}
}

static void *named_unit(void *unused)
{
	char name[16];

	snprintf(name, sizeof(name), "unit-%d", gettid());
	prctl(PR_SET_NAME, name);
	work_as_unit();
	return NULL;
}

static void threads(void)
{
	for (long i = 0; i < count; i++)
		start_thread(named_unit);
}

static void run_child(void)
{
	pid_t pid;

	errno = posix_spawn(&pid, program, NULL, NULL, (char *[]){ program, NULL }, environ);
	require(!errno && waitpid(pid, NULL, 0) == pid, program);
}

static void *spawn_steadily(void *unused)
{
	wait_for_start();
	for (uint64_t due_ns = clock_mono_ns();; due_ns += NS_PER_SEC * SPAWNERS / count) {
		struct timespec due = timespec_from_ns(due_ns);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		run_child();
		tell_of_unit();
		due_ns = MAX(due_ns, clock_mono_ns() - NS_PER_SEC / 2);
	}
	return NULL;
}

/* COUNT a second, or as near as the machine allows. */
static void execs(void)
{
	for (int i = 0; i < SPAWNERS; i++)
		start_thread(spawn_steadily);
}

static struct {
	int fd;
	off_t file_off; /* of spin() */
	char **pages;
} copies;

static int find_spin(struct dl_phdr_info *info, size_t size, void *unused)
{
	uintptr_t vaddr = (uintptr_t)spin - info->dlpi_addr;

	for (const ElfW(Phdr) *it = info->dlpi_phdr; it < info->dlpi_phdr + info->dlpi_phnum; it++)
		if (it->p_type == PT_LOAD && vaddr - it->p_vaddr < it->p_filesz)
			copies.file_off = (off_t)(vaddr - it->p_vaddr + it->p_offset);
	return 1;
}

static char *map_spin(char *at)
{
	char *page =
		mmap(at, getpagesize(), PROT_READ | PROT_EXEC, MAP_PRIVATE | (at ? MAP_FIXED : 0),
		     copies.fd, copies.file_off - copies.file_off % getpagesize());

	require(page != MAP_FAILED, "map the program");
	return page;
}

static void spin_in_any_copy(void)
{
	char *page = copies.pages[random() % count];

	/* Now and then a child runs, a copy is mapped anew, and other code comes and goes. */
	if (random() % 4000 == 0) {
		run_child();
		map_spin(page);
		munmap(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, copies.fd, 0), 1);
	}
	((void (*)(void))(page + copies.file_off % getpagesize()))();
}

static void *work_in_copies(void *unused)
{
	work_at(spin_in_any_copy, busy);
	return NULL;
}

static void mappings(void)
{
	copies.fd = open(program, O_RDONLY | O_CLOEXEC);
	copies.pages = calloc(count, sizeof(*copies.pages));
	require(copies.fd >= 0 && copies.pages, program);
	dl_iterate_phdr(find_spin, NULL);
	for (long i = 0; i < count; i++) {
		copies.pages[i] = map_spin(NULL);
		tell_of_unit();
	}
	start_thread(work_in_copies);
}

static void left(unsigned int path), right(unsigned int path);

/* Each bit of @path below its highest picks a frame. */
static inline __attribute__((always_inline)) void descend(unsigned int path)
{
	if (path == 1)
		spin();
	else if (path % 2)
		left(path / 2);
	else
		right(path / 2);
}

static FRAME void left(unsigned int path)
{
	descend(path);
}

static FRAME void right(unsigned int path)
{
	descend(path);
}

static void spin_on_any_path(void)
{
	descend(1U << FORKS_IN_STACK | random() % (1U << FORKS_IN_STACK));
}

static void *work_on_paths(void *unused)
{
	tell_of_unit();
	work_at(spin_on_any_path, busy / count);
	return NULL;
}

/* COUNT threads, in which hardly two samples have the same stack. */
static void stacks(void)
{
	for (long i = 0; i < count; i++)
		start_thread(work_on_paths);
}

static const struct {
	const char *name;
	void (*start)(void);
} kinds[] = {
	{ "processes", processes }, { "binaries", binaries }, { "threads", threads },
	{ "execs", execs },	    { "mappings", mappings }, { "stacks", stacks },
	{ "unit", work_as_unit },
};

int main(int argc, char **argv)
{
	if (argc != 5)
		return EXIT_FAILURE; /* as the child of run_child() does */
	program = argv[0];
	count = strtol(argv[2], NULL, 10);
	busy = strtol(argv[3], NULL, 10);
	hot = strtol(argv[4], NULL, 10);
	if (hot)
		start_thread(hottest);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (strcmp(argv[1], kinds[i].name) == 0) {
			kinds[i].start();
			pause();
		}
	}
	return EXIT_FAILURE;
}
