/*
 * blocked MODE MS: waits in known ways for about MS milliseconds.
 *   kinds: one function for each thing that a thread can wait on.
 *   lock:  a contended lock among many idle threads.
 *   read:  reads stdin to its end.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "workload.h"

#define IDLE_THREADS 64
#define CONTENDERS 4
#define STEP_US 20000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;

FRAME static void takes_lock(void)
{
	pthread_mutex_lock(&lock);
}

FRAME static void holds_lock(void)
{
	usleep(5000);
	pthread_mutex_unlock(&lock);
}

static void *contend(void *unused)
{
	for (;;) {
		takes_lock();
		holds_lock();
		usleep(1000);
	}
	return NULL;
}

FRAME static void *awaits_work(void *unused)
{
	for (pthread_mutex_lock(&queue_lock);;)
		pthread_cond_wait(&work_arrived, &queue_lock);
	return NULL;
}

FRAME static bool reads_pipe(int fd)
{
	return read(fd, &(char){ 0 }, 1) == 1;
}

FRAME static bool reads_socket(int fd)
{
	return recv(fd, &(char){ 0 }, 1, 0) == 1;
}

FRAME static void naps(void)
{
	usleep(STEP_US);
}

FRAME static void polls(int epoll)
{
	epoll_wait(epoll, &(struct epoll_event){ 0 }, 1, STEP_US / 1000);
}

FRAME static bool syncs(int fd)
{
	return pwrite(fd, "x", 1, 0) == 1 && fdatasync(fd) == 0;
}

FRAME static void reaps(void)
{
	wait(NULL);
}

FRAME static bool answers(int fd)
{
	naps();
	return write(fd, "x", 1) == 1;
}

static bool wait_in_each_way(void)
{
	int pipes[2], sockets[2], epoll = epoll_create1(0);
	int file = open("synced", O_CREAT | O_WRONLY, 0600);

	if (pipe(pipes) < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) < 0)
		return false;
	if (fork() == 0)
		_exit(!(answers(pipes[1]) && answers(sockets[1]) && usleep(STEP_US) == 0));

	bool has_read = reads_pipe(pipes[0]) && reads_socket(sockets[0]);

	reaps();
	naps();
	polls(epoll);
	return has_read && syncs(file);
}

int main(int argc, char **argv)
{
	long ms = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	pthread_t thread;

	say_ready();
	if (argc < 3)
		return 2;
	if (strcmp(argv[1], "read") == 0) {
		while (reads_pipe(STDIN_FILENO))
			continue;
	} else if (strcmp(argv[1], "kinds") == 0) {
		for (long i = 0; i < ms * 1000 / (5L * STEP_US); i++)
			if (!wait_in_each_way())
				return 1;
	} else {
		for (int i = 0; i < IDLE_THREADS + CONTENDERS; i++)
			pthread_create(&thread, NULL, i < IDLE_THREADS ? awaits_work : contend,
				       NULL);
		usleep(ms * 1000);
	}
	return 0;
}
