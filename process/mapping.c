#include "process/mapping.h"

#include <string.h>

#include "base/alloc.h"
#include "base/memory.h"
#include "base/text.h"

#define HUGE_PAGE_BYTES (UINT64_C(2) << 20) /* or a multiple of this */
#define DELETED " (deleted)"

static enum mapping_kind kind_of(const struct mapping_info *info, const char *path)
{
	if (strcmp(path, "[vdso]") == 0)
		return MAPPING_VDSO;
	/*
	 * Shared anonymous memory is backed by files that are not worth opening. So is .NET's code.
	 */
	if (!info->ino || text_starts_with(path, "/memfd:doublemapper") || path[0] != '/' ||
	    text_starts_with(path, "/dev/zero") || text_starts_with(path, "/SYSV") ||
	    text_starts_with(path, "/anon_hugepage"))
		return MAPPING_ANON;
	return MAPPING_FILE;
}

static bool may_be_generated(enum mapping_kind kind, const char *path)
{
	if (kind == MAPPING_ANON)
		return strcmp(path, "[vsyscall]") != 0 && strcmp(path, "[uprobes]") != 0;
	return text_starts_with(path, "/memfd:");
}

struct mapping *mapping_new(const struct mapping_info *info, const char *path)
{
	enum mapping_kind kind = kind_of(info, path);

	if (kind == MAPPING_ANON && path[0] != '[')
		path = "[anon]";

	size_t size = strlen(path) + 1;
	struct mapping *mapping = xmalloc(sizeof(*mapping) + size);

	*mapping = (struct mapping){ .info = *info, .refs = 1, .kind = kind };
	mapping->is_heap_library =
		kind == MAPPING_FILE && strstr(text_basename(path), LIBRARY_NAME);
	mapping->may_be_generated = may_be_generated(kind, path);
	if (kind != MAPPING_FILE)
		mapping->info.file_off = 0;
	if (kind == MAPPING_ANON && (info->start | info->end) % HUGE_PAGE_BYTES == 0)
		mapping->origin = ORIGIN_UNCHECKED;
	mapping->path = memcpy(mapping->first_path, path, size);
	return mapping;
}

void mapping_adopt_file(struct mapping *mapping, const struct mapping *file, uint64_t file_off)
{
	mapping->kind = MAPPING_FILE;
	mapping->may_be_generated = mapping->replaced_code = false;
	mapping->path = xstrdup(file->path);
	mapping->info.file_off = file_off;
	mapping->info.ino = file->info.ino;
	mapping->info.dev_major = file->info.dev_major;
	mapping->info.dev_minor = file->info.dev_minor;
}

bool mapping_has_room(size_t count, uint64_t bytes)
{
	return memory_has_room(count < USUAL_MAPPINGS ? MEMORY_FOR_STACKS : MEMORY_FOR_CACHES,
			       bytes);
}

struct mapping *mapping_ref(struct mapping *mapping)
{
	if (mapping)
		mapping->refs++;
	return mapping;
}

void mapping_unref(struct mapping *mapping)
{
	if (!mapping || --mapping->refs)
		return;
	objfile_unref(mapping->file);
	if (mapping->path != mapping->first_path)
		free(mapping->path);
	free(mapping);
}

pid_t mapping_jit_dump_pid(const struct mapping *mapping)
{
	const char *name = text_basename(mapping->path);
	char *end = NULL;
	long pid = text_starts_with(name, "jit-") ? strtol(name + strlen("jit-"), &end, 10) : 0;

	return end && text_starts_with(end, ".dump") ? (pid_t)pid : 0;
}

char *mapping_display_path(const char *path)
{
	return xstrndup(path, strlen(path) - (text_ends_with(path, DELETED) ? strlen(DELETED) : 0));
}
