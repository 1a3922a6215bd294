#include "heap/inject/inject.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/random.h"
#include "heap/inject/choice.h"
#include "heap/library/library.h"
#include "preload/redirect_abi.h"

#define MAX_LIBRARY_BYTES ((size_t)4 << 20)
#define INJECTED_PATH "/memfd:" LIBRARY_FILE

/* On the borrowed thread's stack. */
struct scratch {
	char name[32], path[64];
	int result; /* at first a seed: see preload/redirect_abi.h */
};

static int fill_file(const struct inject_thread *thread, int their_fd, const struct bytes *library,
		     struct error *err)
{
	AUTO(free) char *path = xasprintf("/proc/%d/fd/%d", thread->tid, their_fd);
	AUTO(fd) int fd = open(path, O_WRONLY | O_CLOEXEC);
	int code = fd < 0 ? -errno : file_write_all(fd, library->items, library->len);

	return code < 0 ? error_set(err, code, "copy the library to it") : 0;
}

static int open_library(struct inject_thread *thread, uint64_t scratch, int their_fd,
			struct error *err)
{
	uint64_t path_addr = scratch + offsetof(struct scratch, path);
	/* The loader knows a library by its path, so spell it as the program never would. */
	AUTO(free) char *path = xasprintf("/proc/self/fd/./../fd/%d", their_fd);

	if (!inject_process_write(thread->process, path_addr, path, strlen(path) + 1))
		return error_set(err, -EFAULT, "write to its stack");
	return inject_thread_call(
		thread,
		(struct inject_call){ thread->process->libc.dlopen, { path_addr, RTLD_NOW } }, err);
}

/* Through a memfd, which needs no file that the process can see and may read. */
static int load(struct inject_process *process, struct inject_thread *thread, uint64_t scratch,
		const struct bytes *library, struct error *err)
{
	const struct inject_libc *libc = &process->libc;
	struct inject_call create = { libc->syscall, { SYS_memfd_create, scratch, MFD_CLOEXEC } };

	if (inject_thread_call(thread, create, err) < 0)
		return error_code(err);

	int fd = (int)thread->syscall_result;

	if (fd < 0)
		return error_set(err, fd, "create a memfd in it");

	struct inject_call close_fd = { libc->syscall, { SYS_close, (uint64_t)fd } };
	uint64_t frame = thread->frame;
	bool failed = inject_thread_defer(thread, close_fd, err) < 0 ||
		      fill_file(thread, fd, library, err) < 0 ||
		      open_library(thread, scratch, fd, err) < 0;

	if (!thread->stopped)
		return error_code(err);
	thread->frame = frame;
	if (inject_thread_call(thread, close_fd, err) < 0 || failed)
		return error_code(err);
	if (inject_process_refresh(process) && inject_process_library(process))
		return 0;
	/* Or the program could take our error for its own. */
	if (libc->dlerror &&
	    inject_thread_call(thread, (struct inject_call){ libc->dlerror }, err) < 0)
		return error_code(err);
	return error_msg(
		err, -ENOEXEC,
		"its loader would not take the library, which needs /proc mounted, a "
		"memfd that may be run, and spare thread-local storage; " INJECT_OTHER_WAYS);
}

static int turn(struct inject_thread *thread, uint64_t scratch, bool on, struct error *err)
{
	const struct inject_process *process = thread->process;
	uint64_t result_addr = scratch + offsetof(struct scratch, result);
	const struct mapping *library = inject_process_library(process);
	uint64_t marker = library ? inject_process_search(process, library, REDIRECT_MARKER,
							  strlen(REDIRECT_MARKER)) :
				    0;
	struct inject_call call = { marker + strlen(REDIRECT_MARKER), { on, result_addr } };
	int result;

	if (!marker)
		return error_msg(err, -ENOEXEC,
				 "it has a version of the library that we do not know; restart it");
	if (inject_thread_call(thread, call, err) < 0)
		return error_code(err);
	if (!inject_process_read(process, result_addr, &result, sizeof(result)))
		return error_msg(err, -ESRCH, "it has exited");
	if (result == REDIRECT_DONE)
		return 0;
	if (result == REDIRECT_LOADER_BUSY)
		return error_msg(err, -EAGAIN, "it is busy loading libraries; try again");
	error_format(err, result < 0 ? result : -ENOTSUP, true, "change its tables of addresses");
	return error_remedy(err, INJECT_OTHER_WAYS);
}

int inject_run(const struct inject_request *request, struct error *err)
{
	AUTO(inject_process) struct inject_process process = { .mem_fd = -1 };
	AUTO(bytes) struct bytes library = {};

	if (inject_process_init(&process, request->pid, request->space, err) < 0)
		return error_code(err);

	const struct mapping *loaded = inject_process_library(&process);

	if (loaded ? strncmp(loaded->path, INJECTED_PATH, strlen(INJECTED_PATH)) != 0 :
		     !request->redirect)
		return 0;
	if (inject_process_examine(&process, err) < 0)
		return error_code(err);
	if (!loaded && !request->library)
		return error_msg(err, -ENOENT,
				 LIBRARY_FILE " is neither beside smolder nor in ../lib/smolder; "
					      "install it with: make install");
	if (!loaded && file_read(AT_FDCWD, request->library, MAX_LIBRARY_BYTES, &library, err) < 0)
		return error_code(err);

	AUTO(inject_thread) struct inject_thread thread = {};
	struct scratch data = { .name = LIBRARY_FILE, .result = (int)random_u64() };
	uint64_t scratch;

	if (inject_choice_stop_thread(&process, clock_mono_ns() + request->patience_ns, &thread,
				      err) < 0 ||
	    inject_thread_borrow(&thread, &data, sizeof(data), &scratch, err) < 0)
		return error_code(err);
	if (library.len && load(&process, &thread, scratch, &library, err) < 0)
		return error_code(err);
	return turn(&thread, scratch, request->redirect, err);
}
