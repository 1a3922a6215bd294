#include "objfile/helper/fetch.h"

#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>

#include "base/alloc.h"
#include "base/capabilities.h"
#include "base/file.h"
#include "base/helper.h"
#include "indexer/elf/elf_file.h"
#include "objfile/files/fd_path.h"
#include "objfile/files/vma.h"
#include "process/read/target_memory.h"

#define MAX_VDSO_BYTES (UINT64_C(1) << 20)
#define MAX_MEMBER_BYTES (UINT64_C(512) << 20)
/* The code of an archive's member is looked for at most this far from the member's start. */
#define MAX_CODE_OFFSET (UINT64_C(128) << 20)
#define MEMBER_ALIGN 4096 /* or it could not have been mapped */

static int copy_vdso(const struct file_ref *ref, struct error *err)
{
	struct vma vma = { ref->start, ref->end };

	if (!ref->pid && !vma_find_own(getauxval(AT_SYSINFO_EHDR), &vma))
		return error_msg(err, -ENOENT, "this kernel maps no vDSO");

	size_t size = MIN(vma.end - vma.start, MAX_VDSO_BYTES);
	AUTO(free) void *theirs = xmalloc(size);

	if (ref->pid && !target_memory_read(ref->pid, vma.start, theirs, size))
		return error_msg(err, -ENOENT, "pid %d no longer has its vDSO", ref->pid);

	AUTO(fd) int fd = memfd_create("vdso", MFD_CLOEXEC);
	int code =
		fd < 0 ? -errno : file_write_all(fd, ref->pid ? theirs : (void *)vma.start, size);

	return code < 0 ? error_set(err, code, "copy the vDSO") : take_fd(&fd);
}

/*
 * A FUSE mount, such as an AppImage's, refuses everyone whose ids are not those of its owner, and
 * root too. We keep our capabilities, and the ids that new files get. That user can now signal us,
 * which costs only this file, but cannot trace us.
 */
static bool become_owner_of(pid_t pid)
{
	const uint64_t needed = CAPABILITY(SETUID) | CAPABILITY(SETGID) | CAPABILITY(KILL);
	AUTO(free) char *path = xasprintf("/proc/%d", pid);
	uid_t own_uid = geteuid();
	gid_t own_gid = getegid();
	pid_t helper = getppid();
	struct stat st;

	if ((capabilities_held() & needed) != needed || stat(path, &st) < 0 || st.st_uid == own_uid)
		return false;
	if (prctl(PR_SET_KEEPCAPS, 1) < 0 || setresgid(st.st_gid, st.st_gid, st.st_gid) < 0 ||
	    setresuid(st.st_uid, st.st_uid, st.st_uid) < 0 || capabilities_use(UINT64_MAX) < 0)
		_exit(1);
	setfsuid(own_uid);
	setfsgid(own_gid);
	/* A change of user resets both of these. */
	prctl(PR_SET_DUMPABLE, 0);
	helper_die_with(helper);
	return true;
}

static int open_file(struct file_ref ref, struct error *err)
{
	ref.in_archive = false;

	int fd = file_ref_open(&ref, err);

	return fd == -EACCES && become_owner_of(ref.pid) ? file_ref_open(&ref, err) : fd;
}

static int watch(const struct worker *worker)
{
	/* IN_UNMOUNT always comes. A watch pins the inode, but not the mount. */
	int wd = inotify_add_watch(worker->setup->inotify_fd, fd_path(worker->elf_fd).text,
				   IN_MODIFY | IN_DELETE_SELF | IN_ONESHOT);

	return MAX(wd, 0);
}

/* Returns its size, or 0 if there is none. Linkers put the section headers last. */
static uint64_t find_member(const struct worker *worker, uint64_t *member_off)
{
	uint64_t code_off = worker->request->ref.file_off;
	Elf64_Ehdr header;

	for (uint64_t back = 0; back < MIN(code_off, MAX_CODE_OFFSET); back += MEMBER_ALIGN) {
		int found = elf_file_starts_at(worker->elf_fd, code_off - back, &header);
		uint64_t rest = (uint64_t)worker->st.st_size - (code_off - back);
		uint64_t size =
			found > 0 && header.e_shoff ?
				header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize :
				rest;

		if (found < 0)
			break;
		*member_off = code_off - back;
		if (found && size > back)
			return MIN(size, rest);
	}
	return 0;
}

/* Puts a copy of the member in the archive's place, with the archive's owner and time. */
static int unpack_member(struct worker *worker, struct error *err)
{
	uint64_t size = find_member(worker, &worker->reply.member_off);
	AUTO(fd) int copy = size ? index_cache_create(&worker->setup->cache) : -1;
	uint64_t most = copy < 0 ? worker->setup->parsers_bytes / 8 : MAX_MEMBER_BYTES;
	off_t from = (off_t)worker->reply.member_off;

	if (!size)
		return error_msg(err, -ENOEXEC, "no ELF file inside it holds the mapped code");
	if (size > MIN(most, MAX_MEMBER_BYTES))
		return error_msg(err, -EFBIG, "the library inside it is too large to unpack");
	if (copy < 0)
		copy = memfd_create("smolder-member", MFD_CLOEXEC);
	for (uint64_t left = size; left;) {
		ssize_t done = sendfile(copy, worker->elf_fd, &from, left);

		if (done <= 0)
			return error_set(err, done ? -errno : -ESTALE,
					 "unpack the library inside it");
		left -= (uint64_t)done;
	}
	futimens(copy, (struct timespec[]){ worker->st.st_atim, worker->st.st_mtim });
	worker->st.st_size = (off_t)size;
	close(worker->elf_fd);
	worker->elf_fd = take_fd(&copy);
	return 0;
}

int fetch_file(struct worker *worker, struct error *err)
{
	const struct index_request *request = worker->request;

	worker->elf_fd =
		request->vdso ? copy_vdso(&request->ref, err) : open_file(request->ref, err);
	if (worker->elf_fd < 0)
		return error_code(err);
	worker->reply.opened = true;
	worker->reply.watch = request->vdso || request->for_lines ? 0 : watch(worker);
	if (fstat(worker->elf_fd, &worker->st) < 0)
		return error_set(err, -errno, "stat file");
	return request->ref.in_archive ? unpack_member(worker, err) : 0;
}
