#include "base/workers.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define STACK_SIZE ((size_t)256 * 1024)

struct queue {
	struct job *first, *last;
};

struct workers {
	pthread_mutex_t lock;
	struct queue waiting, finished;
	unsigned int threads, max_threads;
	pthread_cond_t has_work;
	bool keeps_one, one_is_kept, one_is_idle;
	bool abandoned; /* the last thread to leave frees this */
	int event_fd;
};

static void enqueue(struct queue *queue, struct job *job)
{
	job->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = job;
	queue->last = job;
}

static struct job *dequeue(struct queue *queue)
{
	struct job *job = queue->first;

	if (job)
		queue->first = job->next;
	return job;
}

static void unlock_and_maybe_free(struct workers *workers)
{
	bool last = workers->abandoned && !workers->threads;

	pthread_mutex_unlock(&workers->lock);
	if (last) {
		close(workers->event_fd);
		free(workers);
	}
}

static struct job *next_job(struct workers *workers, bool waits)
{
	while (waits && !workers->abandoned && !workers->waiting.first) {
		workers->one_is_idle = true;
		pthread_cond_wait(&workers->has_work, &workers->lock);
		workers->one_is_idle = false;
	}
	return workers->abandoned ? NULL : dequeue(&workers->waiting);
}

static void work(struct workers *workers, bool waits)
{
	pthread_mutex_lock(&workers->lock);
	for (struct job *job; (job = next_job(workers, waits));) {
		pthread_mutex_unlock(&workers->lock);
		job->run(job);
		pthread_mutex_lock(&workers->lock);
		enqueue(&workers->finished, job);
		eventfd_write(workers->event_fd, 1);
	}
	workers->threads--;
	unlock_and_maybe_free(workers);
}

static void *work_and_end(void *workers)
{
	work(workers, false);
	return NULL;
}

static void *work_and_wait(void *workers)
{
	work(workers, true);
	return NULL;
}

int workers_new(unsigned int max_threads, struct workers **out, struct error *err)
{
	int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (event_fd < 0)
		return error_set(err, -errno, "create an eventfd");
	*out = xmalloc(sizeof(**out));
	**out = (struct workers){ .lock = PTHREAD_MUTEX_INITIALIZER,
				  .has_work = PTHREAD_COND_INITIALIZER,
				  .max_threads = max_threads,
				  .event_fd = event_fd };
	return 0;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->abandoned = true;
	pthread_cond_signal(&workers->has_work);
	unlock_and_maybe_free(workers);
}

static bool start_thread(struct workers *workers)
{
	pthread_attr_t attr;
	pthread_t thread;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attr);
	pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attr, STACK_SIZE);
	pthread_attr_setsigmask_np(&attr, &all);

	bool stays = workers->keeps_one && !workers->one_is_kept;
	int code = pthread_create(&thread, &attr, stays ? work_and_wait : work_and_end, workers);

	pthread_attr_destroy(&attr);
	workers->one_is_kept |= stays && code == 0;
	return code == 0;
}

bool workers_submit(struct workers *workers, struct job *job)
{
	pthread_mutex_lock(&workers->lock);
	enqueue(&workers->waiting, job);

	bool wakes = workers->one_is_idle;

	workers->one_is_idle = false;
	if (!wakes && workers->threads < workers->max_threads && start_thread(workers))
		workers->threads++;

	bool has_thread = workers->threads;

	pthread_mutex_unlock(&workers->lock);
	if (wakes)
		pthread_cond_signal(&workers->has_work);
	return has_thread;
}

void workers_keep_one(struct workers *workers)
{
	workers->keeps_one = true;
}

void workers_widen(struct workers *workers, int change)
{
	pthread_mutex_lock(&workers->lock);
	workers->max_threads += (unsigned int)change;
	pthread_mutex_unlock(&workers->lock);
}

int workers_fd(const struct workers *workers)
{
	return workers->event_fd;
}

void workers_collect(struct workers *workers)
{
	eventfd_t ignored;

	eventfd_read(workers->event_fd, &ignored);
	pthread_mutex_lock(&workers->lock);

	struct queue finished = workers->finished;

	workers->finished = (struct queue){};
	pthread_mutex_unlock(&workers->lock);
	for (struct job *job; (job = dequeue(&finished));)
		job->done(job);
}
