/*
 * injectee SCENE: gets into a state that matters to injection, and says that it is ready. A seccomp
 * filter kills it for the system call whose number is in DEADLY_CALL. WAIT_MS is how long a wait
 * is.
 */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "workload.h"

#ifdef OWN_MALLOC
void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
	return __libc_malloc(size);
}
#endif

void (*volatile release)(void *) = free;
static void *volatile kept;

static void idle(void)
{
	say_ready();
	wait_for_input();
}

static void idle_in_handler(int number)
{
	idle();
}

static int idle_in_loader(void *object, size_t size, void *ctx)
{
	idle();
	return 1;
}

FRAME void by_pointer(void)
{
	release(malloc(100));
}

FRAME void by_libc(void)
{
	kept = strdup("123456789");
	fclose(fopen("/dev/null", "r"));
}

FRAME void by_later_library(const char *path)
{
	((void (*)(void *))dlsym(dlopen(path, RTLD_NOW), "release_block"))(malloc(300));
}

/* For when this file is built as that library. */
FRAME void release_block(void *block)
{
	free(block);
}

static int wait_once(const char *call)
{
	int wait_ms = (int)strtol(getenv("WAIT_MS") ?: "1500", NULL, 10);
	struct timespec span = { wait_ms / 1000, wait_ms % 1000 * 1000000 }, start, end;
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_cond_t never = PTHREAD_COND_INITIALIZER;
	int failed;

	clock_gettime(CLOCK_REALTIME, &start);
	say_ready();
	if (strcmp(call, "nanosleep") == 0) {
		failed = nanosleep(&span, NULL);
	} else if (strcmp(call, "epoll_wait") == 0) {
		failed = epoll_wait(epoll_create1(0), &(struct epoll_event){}, 1, wait_ms);
	} else {
		end = (struct timespec){ start.tv_sec + span.tv_sec + 1, start.tv_nsec };
		pthread_mutex_lock(&mutex);
		failed = !pthread_cond_timedwait(&never, &mutex, &end);
	}
	clock_gettime(CLOCK_REALTIME, &end);
	printf("%ld\n",
	       (end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000);
	return failed;
}

static void forbid(unsigned int call)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter });
}

int main(int argc, char **argv)
{
	const char *scene = argv[1];

	if (getenv("DEADLY_CALL"))
		forbid(strtoul(getenv("DEADLY_CALL"), NULL, 10));
	if (strcmp(scene, "idle") == 0) {
		idle();
	} else if (strcmp(scene, "handler") == 0) {
		sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = idle_in_handler }, NULL);
		raise(SIGUSR1);
	} else if (strcmp(scene, "exit") == 0) {
		atexit(idle);
	} else if (strcmp(scene, "fork") == 0) {
		pthread_atfork(idle, NULL, NULL);
		fork();
	} else if (strcmp(scene, "loader") == 0) {
		((int (*)(void *, void *))dlsym(RTLD_DEFAULT, "dl_iterate_phdr"))(idle_in_loader,
										  NULL);
	} else if (strcmp(scene, "coroutine") == 0) {
		static char stack[1 << 18];
		ucontext_t outer, inner;

		getcontext(&inner);
		inner.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
		inner.uc_link = &outer;
		makecontext(&inner, idle, 0);
		swapcontext(&outer, &inner);
	} else if (strcmp(scene, "indirect") == 0) {
		idle();
		by_pointer();
		by_libc();
		by_later_library(argv[2]);
		dprintf(STDOUT_FILENO, "done\n");
		wait_for_input();
	} else {
		return wait_once(scene);
	}
	return 0;
}
