#include "objfile/helper/debug_index.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "indexer/indexer.h"
#include "indexer/sandbox/sandbox.h"
#include "objfile/files/fd_path.h"
#include "objfile/helper/debug_files.h"
#include "objfile/helper/download.h"
#include "objfile/index/cache.h"

#define LINKS_LIMIT_MS 30000
#define PARSE_LIMIT_MS 600000
#define CACHE_BYTES (UINT64_C(512) << 20)
#define SCRATCH_BYTES (UINT64_C(2) << 30)
#define PARSER_HEAP (UINT64_C(1) << 30)

struct parse {
	const struct debug_index_request *request;
	struct indexer_dwarf dwarf;
	bool has_dwarf;
};

/*
 * A debug file keeps the addresses of the program's segments, but not their file offsets. The
 * mapping is of the segment that fills the same pages, and starts at that segment's first page.
 */
static int find_segment(struct elf_file *debug, const struct debug_index_request *request,
			struct error *err)
{
	for (uint64_t page = 4096; page <= 65536; page *= 4) {
		struct reader r = elf_file_bytes(debug, debug->header.e_phoff,
						 debug->header.e_phnum * sizeof(Elf64_Phdr));

		for (Elf64_Phdr it; elf_record(&r, &it, sizeof(it));) {
			uint64_t skip = it.p_vaddr % page;

			if (it.p_type == PT_LOAD && (it.p_flags & PF_X) &&
			    it.p_memsz <= UINT32_MAX &&
			    align_up(skip + it.p_memsz, page) == request->size)
				vec_push(&debug->code,
					 (struct elf_code){ it.p_vaddr,
							    (uint32_t)(request->file_off + skip),
							    (uint32_t)it.p_memsz });
		}
		if (debug->code.len)
			break;
	}
	return debug->code.len == 1 ?
		       0 :
		       error_msg(err, -ERANGE, "the code that was mapped is not one whole segment");
}

static int parse_in_sandbox(const struct sandbox_job *job, struct error *err)
{
	const struct parse *parse = job->arg;
	AUTO(elf_file) struct elf_file debug = { 0 };

	if (elf_file_init_debug(&debug, job->in_fd, err) < 0 ||
	    find_segment(&debug, parse->request, err) < 0)
		return error_code(err);
	return indexer_write_lines_of(&debug, parse->has_dwarf ? job->in_fd : -1, &parse->dwarf,
				      job->out_fd, err);
}

static int new_file(const struct index_cache *cache)
{
	int fd = index_cache_create(cache);

	return fd >= 0 ? fd : memfd_create("smolder-index", MFD_CLOEXEC);
}

static uint64_t size_of(int fd)
{
	return (uint64_t)MAX(lseek(fd, 0, SEEK_END), 0);
}

/* Without the file that dwz made, the DWARF is incomplete, and only symbols are read. */
static int build(const struct debug_index_request *request, const struct debug_files *files,
		 const struct index_cache *cache, struct error *err)
{
	AUTO(fd) int index_fd = new_file(cache), scratch_fd = new_file(cache);
	const struct debug_links *links = &files->debug.links;
	const struct parse parse = {
		request,
		{ files->debug.fd, files->shared.fd, scratch_fd, SCRATCH_BYTES, true },
		links->has_dwarf && (!links->shared_build_id[0] || files->shared.fd >= 0),
	};
	const struct sandbox_job job = {
		.run = parse_in_sandbox,
		.arg = &parse,
		.in_fd = files->debug.fd,
		.out_fd = index_fd,
		.more_fds = (const int[]){ files->shared.fd, scratch_fd },
		.nr_more_fds = 2,
		.limit_ms = PARSE_LIMIT_MS,
		.memory_bytes = 4 * (size_of(files->debug.fd) + size_of(files->shared.fd)) +
				SCRATCH_BYTES + PARSER_HEAP,
		.heap_bytes = PARSER_HEAP,
		.output_bytes = SCRATCH_BYTES + INDEX_MAX_BYTES,
	};

	if (index_fd < 0 || scratch_fd < 0)
		return error_set(err, -errno, "create a file for the index");
	if (sandbox_run(&job, err) < 0 || index_verify(index_fd, err) < 0)
		return error_code(err);
	return take_fd(&index_fd);
}

/* Takes @path. O_PATH comes first, since opening a device or a FIFO has side effects. */
static void try_path(struct debug_file *slot, const char *build_id, char *path)
{
	AUTO(free) char *owned = path;
	AUTO(fd) int fd = slot->fd < 0 ? open(owned, O_PATH | O_CLOEXEC) : -1;
	struct stat st;

	if (fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_size &&
	    debug_file_adopt(slot, open(fd_path(fd).text, O_RDONLY | O_CLOEXEC), build_id,
			     LINKS_LIMIT_MS) &&
	    !slot->links.has_symbols && !slot->links.has_dwarf)
		cleanup_fd(&slot->fd);
}

static void find_on_disk(struct debug_file *slot, const char *dirs, const char *build_id,
			 const char *path)
{
	AUTO(free) char *copy = xstrdup(dirs);
	const char *names[] = { text_basename(path), strstr(path, "..") ? "" : path };

	for (char *rest = copy, *dir; (dir = strsep(&rest, ":"));) {
		if (!*dir)
			continue;
		try_path(slot, build_id,
			 xasprintf("%s/.build-id/%.2s/%s.debug", dir, build_id, build_id + 2));
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			try_path(slot, build_id, xasprintf("%s/%s.debug", dir, names[i]));
			try_path(slot, build_id, xasprintf("%s/%s", dir, names[i]));
		}
	}
}

static int download(struct debug_file *slot, const struct index_cache *cache, const char *build_id,
		    struct error *err)
{
	if (cache->dir_fd < 0)
		return error_msg(
			err, -EROFS,
			"debuginfod needs a cache; set XDG_CACHE_HOME to a folder of yours");

	int fd = download_debug_file(cache->dir_fd, build_id, err);

	if (fd >= 0 && !debug_file_adopt(slot, fd, build_id, LINKS_LIMIT_MS))
		return error_msg(err, -EBADMSG, "debuginfod sent another file than %s", build_id);
	return MIN(fd, 0);
}

static int open_cache_dir(void)
{
	const char *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	AUTO(free)
	char *path = xdg && *xdg ? xasprintf("%s/smolder/names", xdg) :
				   xasprintf("%s/.cache/smolder/names", home ?: "/dev/null");
	struct error ignored;
	int fd = index_cache_open_dir(path, &ignored);

	return MAX(fd, -1);
}

static void find_shared(struct debug_files *files, const struct debug_index_request *request)
{
	const struct debug_links *links = &files->debug.links;

	if (files->debug.fd >= 0 && strlen(links->shared_build_id) > 2)
		find_on_disk(&files->shared, request->dirs, links->shared_build_id,
			     text_starts_with(links->shared_path, "/usr/lib/debug/") ?
				     links->shared_path + strlen("/usr/lib/debug/") :
				     links->shared_path);
}

/* Returns a descriptor of the index. With no debug file in @files, it downloads one. */
static int find_or_build(const struct debug_index_request *request, struct debug_files *files,
			 struct error *err)
{
	AUTO(fd) int dir_fd = open_cache_dir();
	const struct index_cache cache = { dir_fd, CACHE_BYTES };
	const struct file_identity mapping = { hash_bytes(request->build_id,
							  strlen(request->build_id), 0),
					       request->file_off << 32 | request->size };
	struct file_identity key = debug_files_identity(files, mapping);
	const char *shared_id = files->debug.links.shared_build_id;
	int fd = index_cache_find(&cache, key);

	if (fd >= 0)
		return fd;
	if (files->debug.fd < 0) {
		log_info("asking debuginfod for the names in %s", request->path);
		if (download(&files->debug, &cache, request->build_id, err) < 0 ||
		    (*shared_id && download(&files->shared, &cache, shared_id, err) < 0))
			return error_code(err);
	}
	fd = build(request, files, &cache, err);
	if (fd >= 0)
		index_cache_commit(&cache, key, fd);
	return fd;
}

int debug_index_open(const struct debug_index_request *request, struct index **out,
		     struct error *err)
{
	AUTO(debug_files) struct debug_files files = DEBUG_FILES_NONE;
	size_t digits = strspn(request->build_id, "0123456789abcdef");

	if (digits <= 2 || digits >= BUILD_ID_SIZE || request->build_id[digits] ||
	    request->file_off > UINT32_MAX || request->size > UINT32_MAX - request->file_off)
		return error_msg(err, -ENOENT, "it has no usable build-id or mapping");
	find_on_disk(&files.debug, request->dirs, request->build_id, request->path);
	find_shared(&files, request);
	if (files.debug.fd < 0 && !(request->may_download && download_is_enabled()))
		return error_msg(err, -ENOENT, "it has no debug file");

	AUTO(fd) int fd = find_or_build(request, &files, err);

	return fd < 0 ? fd : index_open(fd, out, err);
}
