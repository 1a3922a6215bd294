#include "profile/wait_class.h"

#include <fnmatch.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/frames.h"

/* Under a second, since windows of one second cut longer waits into pieces of less than that. */
#define LONG_WAIT_NS (600 * NS_PER_MS)
/* Callers further from the system call than this say nothing about the wait. */
#define MAX_USER_DEPTH 24

const char *const wait_class_names[NR_WAIT_CLASSES] = {
	[WAIT_ON_OTHER] = "other", [WAIT_ON_LOCK] = "lock",   [WAIT_ON_SOCKET] = "socket",
	[WAIT_ON_PIPE] = "pipe",   [WAIT_ON_TIMER] = "timer", [WAIT_ON_DISK] = "disk",
	[WAIT_ON_CHILD] = "child", [WAIT_ON_POLL] = "poll",   [WAIT_ON_CPU] = "cpu",
};

/* A location's clue is a class and these flags. 0 means that it has not been looked at. */
#define CLUE_CLASS 0x0f
#define SEEN 0x10
#define OPEN 0x20 /* a caller may know better */
#define IN_KERNEL 0x40
#define IN_PYTHON 0x80 /* a native frame of the interpreter */

struct rule {
	uint8_t clue;
	const char *patterns; /* of function names, with '|' between */
};

/* The first row that matches a frame counts. */
static const struct rule kernel_rules[] = {
	{ WAIT_ON_LOCK | OPEN, "*futex*" },
	{ WAIT_ON_POLL | OPEN, "do_poll*|do_sys_poll|do_select|core_sys_select" },
	{ WAIT_ON_POLL,
	  "ep_poll|do_epoll_*|*_accept|*_accept4|*sigtimedwait|*sigsuspend|*sys_pause|"
	  "signalfd_*|eventfd_read|inotify_read|fanotify_read|*tty_read|io_cqring_wait*|"
	  "io_wq_worker|io_sq_thread|do_msgrcv|do_mq_timedreceive|fuse_dev_*read|"
	  "devkmsg_read|do_syslog|vhost_task_fn|kvm_vcpu_block" },
	{ WAIT_ON_LOCK, "*mutex_lock*|rwsem_down_*|percpu_rwsem_wait|*_lock_inode_wait|"
			"*locks_lock_*_wait|fcntl_setlk|*sys_flock|*semtimedop|__lock_sock" },
	{ WAIT_ON_PIPE, "*pipe_read|*pipe_write|pipe_wait*|fifo_*|*tty_write" },
	{ WAIT_ON_SOCKET, "sk_wait_data|sk_stream_wait_*|unix_stream_*|unix_dgram_*|"
			  "unix_wait_for_peer|__skb_wait_for_more_packets|sock_alloc_send_pskb|"
			  "*_stream_connect|tcp_*msg*|sock_recvmsg|sock_sendmsg|sock_*_iter" },
	{ WAIT_ON_TIMER, "*nanosleep*|timerfd_read*|msleep*" },
	{ WAIT_ON_CHILD, "do_wait|kernel_wait4|kernel_waitid|wait_for_vfork_done|kernel_clone" },
	{ WAIT_ON_DISK, "io_schedule*|jbd2_*|*_fsync*|*_sync_file|xlog_*|balance_dirty_pages*|"
			"folio_wait_*|wb_wait_for_completion|submit_bio_wait|read_events" },
};

/* Interpreted functions are matched as "FILE:NAME". */
static const struct rule user_rules[] = {
	{ WAIT_ON_LOCK, "*pthread_mutex_*lock*|*pthread_rwlock_*lock*|*lll_lock_wait*|take_gil|"
			"*pthread_barrier_wait|runtime.lock2|ObjectMonitor::enter|"
			"_base.py:*result|*AbstractQueuedSynchronizer.acquire*|*FutureTask.get*" },
	{ WAIT_ON_CHILD,
	  "*pthread_join*|*pthread_clockjoin*|*pthread_timedjoin*|threading.py:*join|"
	  "subprocess.py:*communicate" },
	{ WAIT_ON_SOCKET, "sock_call_ex|socket.py:*readinto|ssl.py:*read|pqSocket*|Curl_poll|"
			  "Curl_socket_check|vio_io_wait|__res_context_send" },
	{ WAIT_ON_TIMER, "time_sleep|pysleep|JVM_Sleep*" },
	{ WAIT_ON_POLL,
	  "uv_*sem_wait|os::signal_wait|"
	  "socket.py:*accept|thread.py:_worker|runtime.notesleep|runtime.notetsleep*" },
	{ WAIT_ON_POLL | OPEN, "*pthread_cond_*wait*|cnd_*wait|threading.py:*wait|*Condvar*wait*|"
			       "std::thread::park*|*Parker*park*|gomp_*barrier_wait*" },
};

static bool matches_any(const char *patterns, const char *name)
{
	char pattern[64];

	for (size_t len; *patterns; patterns += len + (patterns[len] == '|')) {
		len = MIN(strcspn(patterns, "|"), sizeof(pattern) - 1);
		if (*patterns != '*' && *patterns != *name)
			continue;
		memcpy(pattern, patterns, len);
		pattern[len] = '\0';
		if (fnmatch(pattern, name, FNM_NOESCAPE) == 0)
			return true;
	}
	return false;
}

static uint8_t match(const struct rule *rules, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (matches_any(rules[i].patterns, name))
			return rules[i].clue;
	return WAIT_ON_OTHER;
}

static uint8_t read_clue(const struct profile *profile, const struct profile_location *location)
{
	enum frame_class class = frame_class_of(profile, location);
	const char *binary = text_basename(profile_location_file(profile, location));
	uint8_t clue = WAIT_ON_OTHER;

	if (class == FRAME_KERNEL)
		return IN_KERNEL | match(kernel_rules, ARRAY_SIZE(kernel_rules),
					 profile_frame_name(profile, location, 0));
	for (size_t line = 0; line < location->nr_lines && !clue; line++) {
		const char *name = profile_frame_name(profile, location, line);
		const char *source = profile_string(
			profile,
			profile_function(profile, location->lines[line].function)->filename);
		char qualified[256];

		if (class == FRAME_INTERPRETED) {
			snprintf(qualified, sizeof(qualified), "%s:%s", text_basename(source),
				 name);
			name = qualified;
		}
		clue = match(user_rules, ARRAY_SIZE(user_rules), name);
	}
	if (text_starts_with(binary, "python") || text_starts_with(binary, "libpython"))
		clue |= IN_PYTHON;
	return clue;
}

static uint8_t clue_at(struct wait_classifier *classifier, const struct profile *profile,
		       uint32_t id)
{
	while (classifier->clues.len <= id)
		vec_push(&classifier->clues, 0);
	if (!classifier->clues.items[id])
		classifier->clues.items[id] =
			SEEN | read_clue(profile, profile_location(profile, id));
	return classifier->clues.items[id];
}

/* Goes by the outermost function, because libc's DWARF shows a helper inlined there. */
static bool is_timed_condition(const struct profile *profile, uint32_t id)
{
	const struct profile_location *location = profile_location(profile, id);

	return strstr(profile_frame_name(profile, location, location->nr_lines - 1),
		      "pthread_cond_timedwait");
}

enum wait_class wait_class_of_stack(struct wait_classifier *classifier,
				    const struct profile *profile, const uint32_t *locations,
				    size_t count, const char *reason)
{
	enum wait_class class = WAIT_ON_OTHER;
	bool is_in_condition = false;

	if (strcmp(reason, "runqueue") == 0 || strcmp(reason, "throttled") == 0)
		return WAIT_ON_CPU;
	if (strcmp(reason, "io") == 0)
		return WAIT_ON_DISK;
	if (strcmp(reason, "stopped") == 0)
		return WAIT_ON_OTHER;
	for (size_t i = 0, depth = 0; i < count && depth < MAX_USER_DEPTH; i++) {
		uint8_t clue = clue_at(classifier, profile, locations[i]);
		bool in_kernel = clue & IN_KERNEL;

		depth += !in_kernel;
		/* The kernel's innermost clue counts, and the program's only refine an open one. */
		if (in_kernel == (class != WAIT_ON_OTHER))
			continue;
		/*
		 * CPython's one condition variable is the GIL's, whose function may have no name.
		 */
		if (is_in_condition && (clue & IN_PYTHON))
			return WAIT_ON_LOCK;
		is_in_condition = !in_kernel && clue == (SEEN | OPEN | WAIT_ON_POLL) &&
				  is_timed_condition(profile, locations[i]);
		if (clue & CLUE_CLASS)
			class = clue & CLUE_CLASS;
		if ((clue & CLUE_CLASS) && !(clue & OPEN))
			break;
	}
	return class;
}

enum wait_class wait_class_of(struct wait_classifier *classifier, const struct profile *profile,
			      const struct profile_sample *sample)
{
	const char *name = profile_sample_label(profile, sample, PROFILE_LABEL_WAIT_ON);

	for (enum wait_class class = 0; name && class < NR_WAIT_CLASSES; class ++)
		if (strcmp(name, wait_class_names[class]) == 0)
			return class;
	return wait_class_of_stack(classifier, profile, sample->locations, sample->nr_locations,
				   profile_sample_label(profile, sample, PROFILE_LABEL_WAIT) ?: "");
}

bool wait_is_idle(enum wait_class class, const struct profile_sample *sample)
{
	int64_t mean_ns = sample->values[1] / MAX(sample->values[0], 1);

	return class == WAIT_ON_POLL || ((class == WAIT_ON_TIMER || class == WAIT_ON_CHILD) &&
					 mean_ns >= (int64_t)LONG_WAIT_NS);
}
