#include "objfile/helper/download.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/helper.h"
#include "indexer/sandbox/sandbox.h"
#include "objfile/helper/messages.h"

#define FOLDER "downloads"
#define MAX_BYTES (UINT64_C(2) << 30)
/* libdebuginfod gives up on a server that sends under 100 KB in this time. */
#define STALL_SECONDS "10"
#define MAX_DEPTH 8

bool download_is_enabled(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	return urls && urls[strspn(urls, " ")];
}

const char *const *download_variables(void)
{
	static const char *const prefixes[] = { "DEBUGINFOD_", "http_proxy=", "https_proxy=",
						"all_proxy=",  "no_proxy=",   "SSL_CERT_",
						NULL };

	/* A proxy's address can hold a password. */
	return download_is_enabled() ? prefixes : NULL;
}

static void empty_folder(int dir_fd, int depth)
{
	int fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(dir) DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		const char *name = entry->d_name;

		if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || unlinkat(fd, name, 0) == 0)
			continue;

		AUTO(fd)
		int inner = openat(fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		if (inner >= 0 && depth < MAX_DEPTH)
			empty_folder(inner, depth + 1);
		unlinkat(fd, name, AT_REMOVEDIR);
	}
}

/* libdebuginfod brings libcurl and its TLS libraries, so only this process loads it. */
static int fetch(const char *build_id, struct error *err)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
	void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;
	int (*find)(void *client, const char *hex, int len, char **path) =
		library ? dlsym(library, "debuginfod_find_debuginfo") : NULL;

	if (!begin || !find)
		return error_msg(err, -ENOSYS,
				 "DEBUGINFOD_URLS needs libdebuginfod; install libdebuginfod1");

	char max_bytes[24];

	snprintf(max_bytes, sizeof(max_bytes), "%llu", (unsigned long long)MAX_BYTES);
	setenv("DEBUGINFOD_CACHE_PATH", "./cache", true);
	setenv("DEBUGINFOD_TIMEOUT", STALL_SECONDS, false);
	setenv("DEBUGINFOD_MAXSIZE", max_bytes, false);
	setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);

	void *client = begin();
	int fd = client ? find(client, build_id, 0, NULL) : -ENOMEM;

	return fd < 0 ? error_set(err, fd, "ask debuginfod for %s", build_id) : fd;
}

static int confine(int dir_fd, pid_t parent, struct error *err)
{
	signal(SIGXFSZ, SIG_IGN);
	if (fchdir(dir_fd) < 0 || fchmod(dir_fd, 0777) < 0 ||
	    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MAX_BYTES, MAX_BYTES }) < 0)
		return error_set(err, -errno, "prepare to download");
	if (sandbox_drop_privileges(err) < 0)
		return error_code(err);
	helper_die_with(parent);
	return 0;
}

static int run_child(int dir_fd, int socket, pid_t parent, const char *build_id)
{
	struct index_reply reply = { 0 };

	sandbox_close_others((const int[]){ dir_fd, socket }, 2);

	int fd = confine(dir_fd, parent, &reply.err) < 0 ? -1 : fetch(build_id, &reply.err);

	return index_reply_send(socket, &reply, (struct index_fds){ fd, -1 }) < 0;
}

static int await_file(int socket, struct error *err)
{
	struct index_reply reply;
	AUTO(index_fds) struct index_fds fds = INDEX_FDS_NONE;

	if (poll(&(struct pollfd){ socket, POLLIN }, 1, DOWNLOAD_LIMIT_MS) <= 0)
		return error_msg(err, -ETIME, "debuginfod took more than %d s",
				 DOWNLOAD_LIMIT_MS / 1000);
	if (index_reply_receive(socket, &reply, &fds) < 0)
		return error_msg(err, -ECANCELED, "the process that asked debuginfod died");
	if (fds.index >= 0)
		return take_fd(&fds.index);
	return error_msg(err, reply.err.code == -ENOENT ? -ENOENT : -EIO, "%.*s",
			 (int)sizeof(reply.err.text), reply.err.text);
}

static int download_into(int dir_fd, const char *build_id, struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, -errno, "create socket pair");

	AUTO(fd) int socket = ends[0];
	pid_t parent = getpid(), child = fork();

	if (child == 0)
		_exit(run_child(dir_fd, ends[1], parent, build_id));
	cleanup_fd(&ends[1]);
	if (child < 0)
		return error_set(err, -errno, "start the download");

	int fd = await_file(socket, err);

	/* Without CAP_KILL this fails, and the child ends with us. */
	if (kill(child, SIGKILL) == 0)
		waitpid(child, NULL, 0);
	return fd;
}

int download_debug_file(int cache_fd, const char *build_id, struct error *err)
{
	if (cache_fd < 0)
		return error_msg(err, -EROFS, "DEBUGINFOD_URLS needs a usable --cache-dir");
	mkdirat(cache_fd, FOLDER, 0700);

	AUTO(fd)
	int outer = openat(cache_fd, FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (outer < 0 || flock(outer, LOCK_EX) < 0)
		return error_set(err, -errno, "open the cache's folder for downloads");
	empty_folder(outer, 0); /* of what a run that was cut short left */
	mkdirat(outer, "open", 0700);

	/* Any user may write here, but only the child can get past the outer folder. */
	AUTO(fd) int inner = openat(outer, "open", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int fd = inner < 0 ? error_set(err, -errno, "create a folder for a download") :
			     download_into(inner, build_id, err);

	empty_folder(outer, 0);
	return fd;
}
