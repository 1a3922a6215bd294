#include "objfile/helper/index_helper.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "base/capabilities.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/helper.h"
#include "base/starvation.h"
#include "indexer/sandbox/sandbox.h"
#include "objfile/helper/download.h"

#define MAX_WORKERS (INDEX_HELPER_MAX_REQUESTS + INDEX_HELPER_MAX_REQUESTS) /* with the stuck */
#define MAX_STUCK_PER_DEVICE 4
#define OPEN_LIMIT_MS 10000
#define TICK_MS 250
#define HEARTBEAT_NS NS_PER_SEC
#define NAME "smolder-index"

struct slot {
	pid_t pid; /* 0 if the slot is free */
	bool abandoned;
	dev_t device;
	uint64_t request_id;
};

/* Shared with the workers, but not with their parsers. */
struct shared {
	_Atomic uint64_t deadlines_ns[MAX_WORKERS];
	struct bad_file bad_files[NR_BAD_FILES];
	_Atomic int64_t cache_room_bytes;
};

struct helper {
	struct index_worker_setup setup;
	struct shared *shared;
	struct slot slots[MAX_WORKERS];
	size_t nr_workers;
	uint64_t heartbeat_due_ns;
};

static void send_failure(const struct helper *helper, uint64_t id, int code, const char *text)
{
	struct index_reply reply = { .id = id };

	error_format(&reply.err, code, false, "%s", text);
	if (index_reply_send(helper->setup.socket, &reply, INDEX_FDS_NONE) == -EPIPE)
		_exit(0);
}

static void start_worker(struct helper *helper, const struct index_request *request)
{
	dev_t device = makedev(request->ref.dev_major, request->ref.dev_minor);
	struct slot *vacant = NULL;
	size_t nr_stuck = 0;

	for (struct slot *slot = helper->slots; slot < helper->slots + MAX_WORKERS; slot++) {
		nr_stuck += slot->abandoned && slot->device == device;
		if (!slot->pid)
			vacant = slot;
	}
	if (!vacant || nr_stuck >= MAX_STUCK_PER_DEVICE) {
		send_failure(helper, request->id, -ETIME, "its file system does not answer");
		return;
	}

	_Atomic uint64_t *deadline_ns = &helper->shared->deadlines_ns[vacant - helper->slots];

	*deadline_ns =
		clock_mono_ns() + MIN(OPEN_LIMIT_MS, helper->setup.parse_limit_ms) * NS_PER_MS;

	pid_t parent = getpid(), pid = fork();

	if (pid == 0) {
		helper_die_with(parent);
		_exit(madvise(helper->shared, sizeof(*helper->shared), MADV_DONTFORK) < 0 ||
		      !index_worker_serve(&helper->setup, request, deadline_ns));
	}
	if (pid < 0) {
		send_failure(helper, request->id, -EAGAIN, "cannot start a process to read it");
		return;
	}
	*vacant = (struct slot){ .pid = pid, .device = device, .request_id = request->id };
	helper->nr_workers++;
}

static void reap_workers(struct helper *helper)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
		/* One that waits in a queue has no deadline, so it would stay stopped for ever. */
		if (WIFSTOPPED(status)) {
			kill(pid, SIGCONT);
			continue;
		}
		for (struct slot *slot = helper->slots; slot < helper->slots + MAX_WORKERS;
		     slot++) {
			if (slot->pid != pid)
				continue;
			if (status && !slot->abandoned)
				send_failure(helper, slot->request_id, -ECHILD,
					     "the process that read it died");
			*slot = (struct slot){ 0 };
			helper->nr_workers--;
		}
	}
}

static void abandon_stuck_workers(struct helper *helper)
{
	uint64_t now_ns = clock_mono_ns();

	for (size_t i = 0; i < MAX_WORKERS; i++) {
		struct slot *slot = &helper->slots[i];

		if (!slot->pid || slot->abandoned || now_ns < helper->shared->deadlines_ns[i])
			continue;
		if (starvation_holds_up(slot->pid))
			continue;
		kill(slot->pid, SIGKILL);
		slot->abandoned = true;
		send_failure(helper, slot->request_id, -ETIME, "its file system does not answer");
	}
}

static void send_heartbeat(struct helper *helper)
{
	uint64_t now_ns = clock_mono_ns();

	if (!helper->nr_workers || now_ns < helper->heartbeat_due_ns)
		return;
	helper->heartbeat_due_ns = now_ns + HEARTBEAT_NS;
	send_failure(helper, 0, 0, "");
}

/* Returns a descriptor that SIGCHLD makes readable. */
static int set_up_signals(void)
{
	/* These reach a whole process group or unit, and the agent needs us for its last window. */
	static const int ignored[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGPIPE };
	sigset_t child_ended;

	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		signal(ignored[i], SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	sigprocmask(SIG_SETMASK, &child_ended, NULL);
	return signalfd(-1, &child_ended, SFD_NONBLOCK | SFD_CLOEXEC);
}

/* The helper only opens files. Either of two capabilities opens those in map_files. */
static int drop_kernel_access(void)
{
	uint64_t unused =
		CAPABILITY(BPF) | CAPABILITY(PERFMON) | CAPABILITY(IPC_LOCK) | CAPABILITY(SYSLOG);

	if (capabilities_held() & CAPABILITY(CHECKPOINT_RESTORE))
		unused |= CAPABILITY(SYS_ADMIN);
	return capabilities_keep(~unused);
}

static int run_helper(struct index_worker_setup setup)
{
	const int keep[] = { setup.socket, setup.inotify_fd, setup.cache.dir_fd };
	struct helper helper = { .setup = setup };

	sandbox_close_others(keep, ARRAY_SIZE(keep));

	int signals = set_up_signals();

	helper.setup.locks_fd = memfd_create("smolder-locks", MFD_CLOEXEC);
	helper.shared = mmap(NULL, sizeof(*helper.shared), PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (signals < 0 || helper.setup.locks_fd < 0 || helper.shared == MAP_FAILED ||
	    chdir("/") < 0 || drop_kernel_access() < 0)
		return 1;
	sandbox_prepare();
	helper.setup.bad_files = helper.shared->bad_files;
	helper.setup.cache.room_bytes = &helper.shared->cache_room_bytes;

	for (;;) {
		struct pollfd fds[] = { { setup.socket, POLLIN }, { signals, POLLIN } };
		struct signalfd_siginfo info;
		struct index_request request;

		if (poll(fds, ARRAY_SIZE(fds), helper.nr_workers ? TICK_MS : -1) < 0)
			continue;
		if (fds[1].revents && read(signals, &info, sizeof(info)) > 0)
			reap_workers(&helper);
		abandon_stuck_workers(&helper);
		send_heartbeat(&helper);
		if (!fds[0].revents)
			continue;
		if (index_request_receive(setup.socket, &request) < 0)
			return 0;
		start_worker(&helper, &request);
	}
}

/* Its settings are a struct index_worker_setup, and then the text of that one's debug_dirs. */
void index_helper_run_if_asked(char **argv, index_describer *describe)
{
	struct helper_start start;
	struct index_worker_setup setup;

	if (!helper_begin(argv, NAME, &start))
		return;
	if (start.settings.len < sizeof(setup))
		_exit(1);
	memcpy(&setup, start.settings.items, sizeof(setup));
	setup.debug_dirs = (const char *)start.settings.items + sizeof(setup);
	setup.describe = describe;
	setup.socket = start.fds[0];
	setup.inotify_fd = start.fds[1];
	setup.cache.dir_fd = start.fds[2];
	_exit(run_helper(setup));
}

int index_helper_start(struct index_helper *helper, const struct index_worker_setup *setup,
		       struct error *err)
{
	AUTO(bytes) struct bytes settings = {};
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, -errno, "create socket pair");
	vec_append(&settings, setup, sizeof(*setup));
	vec_append(&settings, setup->debug_dirs, strlen(setup->debug_dirs));

	AUTO(fd) int ours = ends[0];
	AUTO(fd) int theirs = ends[1];
	const struct helper_launch launch = {
		.name = NAME,
		.settings = settings.items,
		.settings_size = settings.len,
		.fds = { theirs, setup->inotify_fd, setup->cache.dir_fd },
		.nr_fds = 3,
		.variables = download_variables(),
	};

	if (helper_launch(&launch, &helper->pid, err) < 0)
		return error_code(err);
	helper->socket = take_fd(&ours);
	return 0;
}

void index_helper_stop(struct index_helper *helper)
{
	if (helper->socket < 0)
		return;
	cleanup_fd(&helper->socket);
	kill(helper->pid, SIGKILL);
	waitpid(helper->pid, NULL, 0);
}
