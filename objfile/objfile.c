#include "objfile/objfile.h"

struct objfile *objfile_ref(struct objfile *file)
{
	if (file) {
		file->refs++;
		file->idle_since_ns = 0;
	}
	return file;
}

void objfile_unref(struct objfile *file)
{
	if (file)
		file->refs--;
}

enum objfile_state objfile_state(const struct objfile *file)
{
	return file->state;
}

const struct index *objfile_index(const struct objfile *file)
{
	return file->contents ? file->contents->index : NULL;
}

uint32_t objfile_serial(const struct objfile *file)
{
	return file->serial;
}

bool objfile_lacks_code_at(const struct objfile *file, uint64_t file_off)
{
	uint32_t first, end;

	if (!file->contents)
		return file->is_not_elf;
	index_granules(file->contents->index, &first, &end);
	return file_off >> GRANULE_SHIFT >= end;
}

uint64_t objfile_member_off(const struct objfile *file)
{
	return file->member_off;
}
