#include "objfile/helper/debug_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "objfile/files/fd_path.h"

#define USUAL_DIR "/usr/lib/debug"

/* The search for one file. */
struct hunt {
	const struct debug_search *search;
	const char *build_id; /* if it is "", the CRC must match */
	uint32_t crc;
	struct stat referrer; /* the file that names it */
	bool for_program;

	int root_fd;
	struct debug_file *found;
	char found_path[PATH_MAX];
};

enum place {
	IN_DEBUG_DIR,
	ELSEWHERE, /* such as /tmp, where any user may have put it */
};

static bool is_kernel_file(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) < 0 || fs.f_type == SYSFS_MAGIC || fs.f_type == PROC_SUPER_MAGIC;
}

/* O_PATH first: really opening a device, a FIFO or a file of the kernel's has side effects. */
static int open_candidate(const struct hunt *hunt, const char *path, enum place place)
{
	AUTO(fd) int fd = file_locate(hunt->root_fd, path, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || !st.st_size ||
	    is_kernel_file(fd))
		return -1;
	/* Of root's files, only those that the program's owner could have read. */
	if (place == ELSEWHERE && st.st_uid != hunt->referrer.st_uid &&
	    (st.st_uid || !(st.st_mode & S_IROTH)))
		return -1;
	if (st.st_dev == hunt->referrer.st_dev && st.st_ino == hunt->referrer.st_ino)
		return -1;
	return open(fd_path(fd).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool debug_file_adopt(struct debug_file *slot, int fd, const char *build_id, uint32_t limit_ms)
{
	AUTO(fd) int owned = fd;
	struct debug_file file;
	struct error err;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 ||
	    debug_links_read(fd, !build_id[0], limit_ms, &file.links, &err) < 0 ||
	    strcmp(file.links.build_id, build_id) != 0 ||
	    file_identity_read(fd, &st, &file.identity, &err) < 0)
		return false;
	file.fd = take_fd(&owned);
	cleanup_fd(&slot->fd);
	*slot = file;
	return true;
}

PRINTF_LIKE(3, 4) static void try_path(struct hunt *hunt, enum place place, const char *fmt, ...)
{
	struct debug_file *found = hunt->found;
	va_list args;

	if (found->fd >= 0)
		return;
	va_start(args, fmt);
	vsnprintf(hunt->found_path, sizeof(hunt->found_path), fmt, args);
	va_end(args);
	if (!debug_file_adopt(found, open_candidate(hunt, hunt->found_path, place), hunt->build_id,
			      hunt->search->limit_ms))
		return;
	if ((!hunt->build_id[0] && found->links.crc != hunt->crc) ||
	    (hunt->for_program && !found->links.has_symbols && !found->links.has_dwarf))
		cleanup_fd(&found->fd);
}

/* Tries @middle and @name within each debug directory. */
static void try_debug_dirs(struct hunt *hunt, const char *middle, const char *name)
{
	for (const char *dir = hunt->search->dirs; *dir; dir += *dir == ':') {
		int len = (int)strcspn(dir, ":");

		/* A name with ".." could lead anywhere. */
		try_path(hunt, strstr(name, "..") ? ELSEWHERE : IN_DEBUG_DIR, "%.*s%s/%s", len, dir,
			 middle, name);
		dir += len;
	}
}

static void try_build_id(struct hunt *hunt)
{
	char name[BUILD_ID_SIZE + sizeof("/.debug")];

	if (strlen(hunt->build_id) <= 2)
		return;
	snprintf(name, sizeof(name), "%.2s/%s.debug", hunt->build_id, hunt->build_id + 2);
	try_debug_dirs(hunt, "/.build-id", name);
}

static char *dir_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return xstrndup(path, slash ? (size_t)(slash - path) : 0);
}

/* The places that GDB looks in. */
static void try_debug_link(struct hunt *hunt, const char *name, const char *referrer_path)
{
	AUTO(free) char *dir = dir_of(referrer_path);

	try_path(hunt, ELSEWHERE, "%s/%s", dir, name);
	try_path(hunt, ELSEWHERE, "%s/.debug/%s", dir, name);
	try_debug_dirs(hunt, dir, name);
}

static void try_shared_link(struct hunt *hunt, const char *path, const char *referrer_path)
{
	AUTO(free) char *dir = dir_of(referrer_path);

	if (text_starts_with(path, USUAL_DIR "/"))
		try_debug_dirs(hunt, "", path + strlen(USUAL_DIR "/"));
	try_path(hunt, ELSEWHERE, "%s/%s", path[0] == '/' ? "" : dir, path);
}

/* Our own root comes first. Returns whether the file is from the other. */
static bool run(struct hunt *hunt, const char *link, const char *referrer_path)
{
	AUTO(fd) int own_root = open("/", O_PATH | O_CLOEXEC);
	const int roots[] = { own_root, hunt->search->root_fd };

	for (size_t i = 0; i < ARRAY_SIZE(roots) && roots[i] >= 0; i++) {
		hunt->root_fd = roots[i];
		try_build_id(hunt);
		if (link[0])
			(hunt->for_program ? try_debug_link : try_shared_link)(hunt, link,
									       referrer_path);
		if (hunt->found->fd >= 0)
			return i > 0;
	}
	return false;
}

int debug_files_find(const struct debug_search *search, struct debug_files *out, struct error *err)
{
	if (debug_links_read(search->elf_fd, false, search->limit_ms, &out->links, err) < 0)
		return error_code(err);

	struct hunt debug = { .search = search,
			      .build_id = out->links.build_id,
			      .crc = out->links.debug_crc,
			      .for_program = true,
			      .found = &out->debug };

	if (!out->links.has_dwarf && fstat(search->elf_fd, &debug.referrer) == 0)
		out->foreign = run(&debug, out->links.debug_name, search->path);

	const struct debug_links *dwarf = debug_files_dwarf(out);
	bool separate = out->debug.fd >= 0;

	if (!dwarf || !dwarf->shared_build_id[0])
		return 0;

	struct hunt shared = { .search = search,
			       .build_id = dwarf->shared_build_id,
			       .found = &out->shared };

	if (fstat(separate ? out->debug.fd : search->elf_fd, &shared.referrer) == 0)
		out->foreign |= run(&shared, dwarf->shared_path,
				    separate ? debug.found_path : search->path);
	return 0;
}

const struct debug_links *debug_files_dwarf(const struct debug_files *files)
{
	const struct debug_links *links =
		files->debug.fd >= 0 ? &files->debug.links : &files->links;

	return links->has_dwarf ? links : NULL;
}

struct file_identity debug_files_identity(const struct debug_files *files,
					  struct file_identity identity)
{
	if (files->debug.fd >= 0)
		identity = file_identity_combine(identity, files->debug.identity);
	if (files->shared.fd >= 0)
		identity = file_identity_combine(identity, files->shared.identity);
	return identity;
}

void debug_files_fini(struct debug_files *files)
{
	cleanup_fd(&files->debug.fd);
	cleanup_fd(&files->shared.fd);
}
