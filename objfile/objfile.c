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
