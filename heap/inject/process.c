#include "heap/inject/process.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/file.h"
#include "heap/inject/arch.h"
#include "preload/abi.h"

#define MAX_FILE_BYTES ((size_t)64 << 20)
#define MAX_SEARCH_BYTES ((uint64_t)16 << 20)

bool inject_process_read(const struct inject_process *process, uint64_t addr, void *out,
			 size_t size)
{
	return pread(process->mem_fd, out, size, (off_t)addr) == (ssize_t)size;
}

bool inject_process_write(const struct inject_process *process, uint64_t addr, const void *data,
			  size_t size)
{
	return pwrite(process->mem_fd, data, size, (off_t)addr) == (ssize_t)size;
}

uint64_t inject_process_search(const struct inject_process *process, const struct mapping *mapping,
			       const void *bytes, size_t size)
{
	size_t len = MIN(mapping->info.end - mapping->info.start, MAX_SEARCH_BYTES);
	AUTO(free) uint8_t *code = xmalloc(len);

	if (!inject_process_read(process, mapping->info.start, code, len))
		return 0;

	const uint8_t *at = memmem(code, len, bytes, size);

	return at ? mapping->info.start + (uint64_t)(at - code) : 0;
}

char *inject_process_thread_file(const struct inject_process *process, pid_t tid, const char *name)
{
	AUTO(free) char *path = xasprintf("/proc/%d/task/%d/%s", process->pid, tid, name);
	AUTO(bytes) struct bytes text = {};
	struct error err;

	if (file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text, &err) < 0)
		return NULL;
	return (char *)TAKE(text.items);
}

bool inject_process_refresh(struct inject_process *process)
{
	procfs_snapshot_fini(&process->snapshot);
	if (!procfs_snapshot_take(&process->snapshot, process->pid) || process->snapshot.nr_dropped)
		return false;
	vec_for_each(it, &process->snapshot.mappings) {
		const struct mapping_info *info = &(*it)->info;
		const struct span *span = space_next(process->known, info->start);

		if (span && mapping_contains(span->mapping, info->start) &&
		    span->mapping->info.ino == info->ino)
			(*it)->file = objfile_ref(span->mapping->file);
	}
	return true;
}

int inject_process_init(struct inject_process *process, pid_t pid, const struct space *known,
			struct error *err)
{
	AUTO(free) char *path = xasprintf("/proc/%d/mem", pid);

	*process = (struct inject_process){ .pid = pid, .known = known };
	process->mem_fd = open(path, O_RDWR | O_CLOEXEC);

	int code = process->mem_fd < 0 ? -errno : 0;

	if (code == -EACCES || code == -EPERM)
		return error_msg(err, code,
				 "we may not trace it; run as root, with CAP_SYS_PTRACE");
	if (!inject_process_refresh(process))
		return error_msg(err, -ESRCH, "it has exited");
	if (code == -ESRCH)
		return error_msg(err, -ENOTSUP,
				 "its main thread has exited; restart it with LD_PRELOAD");
	return code < 0 ? error_set(err, code, "open %s", path) : 0;
}

void cleanup_inject_process(struct inject_process *process)
{
	cleanup_fd(&process->mem_fd);
	procfs_snapshot_fini(&process->snapshot);
}

const struct mapping *inject_process_library(const struct inject_process *process)
{
	vec_for_each(it, &process->snapshot.mappings)
		if (strstr(basename((*it)->path), LIBRARY_NAME))
			return *it;
	return NULL;
}

const struct mapping *inject_process_mapping(const struct inject_process *process, uint64_t addr)
{
	vec_for_each(it, &process->snapshot.mappings)
		if (mapping_contains(*it, addr))
			return *it;
	return NULL;
}

static uint64_t function_in(const struct mapping *mapping, const char *name)
{
	const struct index *index = mapping_index(mapping);
	uint64_t file_off;

	if (!index || !index_find_function(index, name, &file_off))
		return 0;

	uint64_t addr = mapping_address(mapping, file_off);

	return mapping_contains(mapping, addr) ? addr : 0;
}

static bool is_named(const struct mapping *mapping, const char *prefix)
{
	return strncmp(basename(mapping->path), prefix, strlen(prefix)) == 0;
}

enum inject_code inject_code_of(const struct mapping *mapping)
{
	if (is_named(mapping, "ld-") || is_named(mapping, "libdl.so") ||
	    is_named(mapping, "libdl-"))
		return INJECT_CODE_LOADER;
	if (function_in(mapping, "gnu_get_libc_version") || is_named(mapping, "libpthread"))
		return INJECT_CODE_LIBC;
	if (function_in(mapping, "malloc") || strstr(basename(mapping->path), LIBRARY_NAME))
		return INJECT_CODE_ALLOCATOR;
	return INJECT_CODE_OTHER;
}

static bool find_libc(struct inject_process *process, const struct mapping *mapping)
{
	struct inject_libc *libc = &process->libc;

	libc->dlopen = function_in(mapping, "dlopen");
	if (libc->dlopen)
		libc->dlerror = function_in(mapping, "dlerror");
	else
		libc->dlopen = function_in(mapping, "__libc_dlopen_mode");
	libc->syscall = function_in(mapping, "syscall");
	libc->swab = function_in(mapping, "swab");
	return libc->dlopen && libc->syscall && libc->swab &&
	       inject_arch_find_libc(process, mapping, function_in(mapping, "__errno_location"));
}

int inject_process_examine(struct inject_process *process, struct error *err)
{
	const char *exe_path = process->snapshot.exe_path;
	const struct mapping *libc = NULL;
	size_t nr_libraries = 0, nr_libcs = 0;
	bool has_own_malloc = false;

	vec_for_each(it, &process->snapshot.mappings) {
		const struct mapping *mapping = *it;

		if (exe_path && strcmp(mapping->path, exe_path) == 0) {
			has_own_malloc |= function_in(mapping, "malloc") != 0;
			continue;
		}
		nr_libraries += mapping->kind == MAPPING_FILE;
		if (is_named(mapping, "ld-musl") || function_in(mapping, "_dlstart") ||
		    function_in(mapping, "__dls3"))
			return error_msg(
				err, -ENOTSUP,
				"it uses musl, whose loader cannot add the library's "
				"thread-local data to a running process; " INJECT_OTHER_WAYS);
		if (function_in(mapping, "gnu_get_libc_version")) {
			libc = mapping;
			nr_libcs++;
		}
	}
	if (!nr_libraries)
		return error_msg(err, -ENOTSUP, "it is statically linked; use --heap-mode uprobe");
	if (has_own_malloc)
		return error_msg(err, -ENOTSUP,
				 "the program defines its own malloc, which it calls directly; "
				 "use --heap-mode uprobe");
	if (nr_libcs > 1)
		return error_msg(err, -ENOTSUP,
				 "it has several copies of libc; " INJECT_OTHER_WAYS);
	if (!libc || !find_libc(process, libc))
		return error_msg(err, -ENOTSUP,
				 "its C library is not one that we know; " INJECT_OTHER_WAYS);
	return 0;
}

/* The name of a thread cannot imitate a field: its newlines are escaped. */
static const char *field(const char *status, const char *key)
{
	const char *at = strstr(status, key);

	return at ? at + strlen(key) : "0";
}

int inject_process_check_thread(const struct inject_process *process, pid_t tid, struct error *err)
{
	AUTO(free) char *status = inject_process_thread_file(process, tid, "status");

	if (!status || strchr("ZX", *field(status, "\nState:\t")))
		return error_msg(err, -ESRCH, "it has exited");

	long tracer = strtol(field(status, "\nTracerPid:\t"), NULL, 10);

	if (tracer && tracer != getpid())
		return error_msg(err, -EBUSY,
				 "it is already traced by pid %ld; detach that, or use "
				 "--heap-mode uprobe",
				 tracer);
	if (*field(status, "\nState:\t") == 'T')
		return error_msg(err, -EBUSY, "it is stopped; let it go on with SIGCONT");
	if (*field(status, "\nSeccomp:\t") == '1')
		return error_msg(err, -EPERM,
				 "it is in seccomp's strict mode, which would kill it for the "
				 "loader's system calls; " INJECT_OTHER_WAYS);
	if (strncmp(field(status, "\nx86_Thread_features:\t"), "shstk", 5) == 0)
		return error_msg(err, -EPERM,
				 "it uses shadow stacks, which forbid a borrowed call's "
				 "return; " INJECT_OTHER_WAYS);
	return 0;
}
