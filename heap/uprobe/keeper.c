#include "heap/uprobe/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/capabilities.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "capture/bpf/ring.h"
#include "heap/children.h"
#include "heap/uprobe/closers.h"

#define LEASE_NS NS_PER_SEC
#define RENEWAL_MS 200
#define MAX_STATUS_BYTES ((size_t)1 << 20)
/* How long the agent's loop may stand still: if it is stopped, and for any other cause. */
#define STOPPED_LIMIT_NS (2 * KEEPER_CHECK_NS)
#define STALLED_LIMIT_NS (20 * NS_PER_SEC)

/* Shared with the child. */
struct times {
	uint64_t lease_end_ns; /* 0 while the keeper holds nothing */
	uint64_t agent_seen_ns;
};

struct keeper {
	const struct heap_maps *maps;
	pid_t pid, last_pid;
	int socket; /* keeps its number when the keeper is replaced */
	struct times *times;
};

/* With a descriptor it means "hold this", and without one "drop these". */
struct order {
	uint64_t id, phase;
};

union rights {
	struct cmsghdr head;
	char space[CMSG_SPACE(sizeof(int))];
};

/* In the child */

struct held_link {
	struct order order;
	int link;
};

struct holdings {
	VEC(struct held_link) links;
	struct closers closers;
};

/* Those of @which's id or phase, or all for NULL. */
static void drop(struct holdings *holdings, const struct order *which)
{
	size_t kept = 0;

	vec_for_each(it, &holdings->links) {
		if (!which || it->order.id == which->id || it->order.phase == which->phase)
			closers_add(&holdings->closers, it->link);
		else
			holdings->links.items[kept++] = *it;
	}
	holdings->links.len = kept;
}

static void take_alarm(void *holdings, const void *phase, size_t len)
{
	drop(holdings, &(struct order){ .phase = *(const uint32_t *)phase });
}

/* False once the agent has gone, or if a link was lost on the way. */
static bool take_order(struct holdings *holdings, int socket)
{
	struct held_link held;
	union rights rights;
	struct msghdr message = { .msg_iov = &(struct iovec){ &held.order, sizeof(held.order) },
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };

	if (recvmsg(socket, &message, 0) != sizeof(held.order) || (message.msg_flags & MSG_CTRUNC))
		return false;
	if (message.msg_controllen) {
		memcpy(&held.link, CMSG_DATA(&rights.head), sizeof(held.link));
		vec_push(&holdings->links, held);
	} else {
		drop(holdings, &held.order);
	}
	return true;
}

static void set_lease(const struct keeper *keeper, timer_t timer, uint64_t end_ns)
{
	timer_settime(timer, TIMER_ABSTIME,
		      &(struct itimerspec){ .it_value = timespec_from_ns(end_ns) }, NULL);
	__atomic_store_n(&keeper->times->lease_end_ns, end_ns, __ATOMIC_RELEASE);
}

/*
 * A target's new children inherit its breakpoints, and only the agent can free them or charge them.
 */
static bool is_agent_stuck(const struct keeper *keeper)
{
	uint64_t seen_ns = __atomic_load_n(&keeper->times->agent_seen_ns, __ATOMIC_RELAXED);
	uint64_t still_ns = clock_mono_ns() - seen_ns;

	if (still_ns < STOPPED_LIMIT_NS || still_ns > STALLED_LIMIT_NS)
		return still_ns > STALLED_LIMIT_NS;

	AUTO(free) char *path = xasprintf("/proc/%d/status", getppid());
	AUTO(bytes) struct bytes status = {};

	return file_read(AT_FDCWD, path, MAX_STATUS_BYTES, &status, &(struct error){}) == 0 &&
	       strcasestr((char *)status.items, "\nState:\tT");
}

static int keep(const struct keeper *keeper, int socket)
{
	struct sigevent death = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	struct holdings holdings = {};
	struct ring alarms;
	struct error err;
	timer_t timer;

	setsid();
	prctl(PR_SET_NAME, "smolder-keeper");
	setpriority(PRIO_PROCESS, 0, PRIO_MIN);
	children_close_all_but((int[]){ socket, keeper->maps->alarm_map }, 2);
	if (ring_init(&alarms, keeper->maps->alarm_map, (size_t)getpagesize(), &err) < 0 ||
	    closers_init(&holdings.closers, &err) < 0 ||
	    timer_create(CLOCK_MONOTONIC, &death, &timer) < 0 || capabilities_keep(0) < 0)
		return EXIT_FAILURE;
	for (bool goes_on = true; goes_on;) {
		struct pollfd fds[] = { { socket, POLLIN }, { alarms.fd, POLLIN } };

		poll(fds, ARRAY_SIZE(fds), holdings.links.len ? RENEWAL_MS : -1);
		ring_read(&alarms, ring_end(&alarms), take_alarm, &holdings);
		goes_on = !fds[0].revents || take_order(&holdings, socket);
		goes_on &= !holdings.links.len || !is_agent_stuck(keeper);
		set_lease(keeper, timer, holdings.links.len ? clock_mono_ns() + LEASE_NS : 0);
	}
	shutdown(socket, SHUT_RDWR); /* so that the agent knows before any probe is off */
	drop(&holdings, NULL);
	closers_wait(&holdings.closers);
	return EXIT_SUCCESS;
}

/* In the agent */

static int start(struct keeper *keeper, struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, -errno, "create a socket pair");

	AUTO(fd) int ours = ends[0];
	AUTO(fd) int theirs = ends[1];

	*keeper->times = (struct times){ .agent_seen_ns = clock_mono_ns() };

	pid_t pid = fork();

	if (pid == 0)
		_exit(keep(keeper, theirs));
	if (pid < 0)
		return error_set(err, -errno, "start the keeper of uprobes");
	keeper->pid = pid;
	if (keeper->socket < 0)
		keeper->socket = take_fd(&ours);
	else
		dup3(ours, keeper->socket, O_CLOEXEC);
	return 0;
}

int keeper_new(const struct heap_maps *maps, struct keeper **out, struct error *err)
{
	struct keeper fresh = { .maps = maps, .socket = -1 };

	fresh.times = mmap(NULL, sizeof(*fresh.times), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (fresh.times == MAP_FAILED)
		return error_set(err, -errno, "map a page");
	if (start(&fresh, err) < 0) {
		munmap(fresh.times, sizeof(*fresh.times));
		return error_code(err);
	}
	*out = xmemdup(&fresh, sizeof(fresh));
	return 0;
}

void keeper_stop(struct keeper *keeper)
{
	if (keeper)
		shutdown(keeper->socket, SHUT_RDWR);
}

static int send_order(const struct keeper *keeper, struct order order, int link)
{
	union rights rights = { .head = { CMSG_LEN(sizeof(link)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ &order, sizeof(order) },
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = link < 0 ? 0 : sizeof(rights) };

	memcpy(CMSG_DATA(&rights.head), &link, sizeof(link));
	return sendmsg(keeper->socket, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int keeper_hold(struct keeper *keeper, uint64_t id, uint32_t phase,
		const struct uprobe_links *links, struct error *err)
{
	vec_for_each(link, links) {
		int code = send_order(keeper, (struct order){ id, phase }, *link);

		if (code < 0)
			return error_set(err, code, "hand its probes to their keeper");
	}
	return 0;
}

void keeper_drop(struct keeper *keeper, uint64_t id)
{
	send_order(keeper, (struct order){ .id = id }, -1);
}

bool keeper_has_died(struct keeper *keeper, uint64_t now_ns)
{
	uint64_t lease_end_ns = __atomic_load_n(&keeper->times->lease_end_ns, __ATOMIC_ACQUIRE);
	struct error err;

	__atomic_store_n(&keeper->times->agent_seen_ns, now_ns, __ATOMIC_RELAXED);
	if (keeper->last_pid && waitpid(keeper->last_pid, NULL, WNOHANG))
		keeper->last_pid = 0;
	if (!keeper->pid || ((!lease_end_ns || now_ns < lease_end_ns) &&
			     poll(&(struct pollfd){ keeper->socket }, 1, 0) <= 0))
		return false;
	kill(keeper->pid, SIGKILL);
	keeper->last_pid = keeper->pid;
	keeper->pid = 0;
	if (start(keeper, &err) < 0)
		log_error("%s", err.text);
	return true;
}
