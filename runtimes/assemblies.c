#include "runtimes/assemblies.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "process/read/maps_file.h"

#define MAX_ASSEMBLIES 1024
#define WORK_PER_VMA 64 /* in a target_reader's units */

struct assembly_file {
	struct file_ref ref; /* owns the path */
	struct objfile *file;
	bool may_have_lines;
};

static void find_file(struct assembly_file *it, struct target_reader *r, uint64_t base)
{
	AUTO(maps_file) struct maps_file maps = maps_file_of(r->pid);
	struct vma vma = {};

	while (vma.end <= base && r->work_left >= WORK_PER_VMA && maps_file_next(&maps, &vma))
		r->work_left -= WORK_PER_VMA;
	it->may_have_lines = vma.start == base && base < vma.end && vma.ino && !vma.file_off;
	if (it->may_have_lines)
		it->ref = (struct file_ref){ .dev_major = vma.dev_major,
					     .dev_minor = vma.dev_minor,
					     .ino = vma.ino,
					     .path = xstrdup(vma.path),
					     .pid = r->pid,
					     .start = vma.start,
					     .end = vma.end,
					     .is_assembly = true };
}

struct assembly_file *assemblies_find(struct assemblies *assemblies, struct target_reader *r,
				      uint64_t base, uint64_t stamp)
{
	uint64_t key = hash_combine(base, stamp);
	struct assembly_file *it = map_get(&assemblies->by_image, key);

	if (!it && assemblies->by_image.len < MAX_ASSEMBLIES) {
		it = xcalloc(1, sizeof(*it));
		find_file(it, r, base);
		map_put(&assemblies->by_image, key, it);
	}
	return it && it->may_have_lines ? it : NULL;
}

void assemblies_mark(struct code_name *name, struct il_place place, struct objfiles *files)
{
	struct assembly_file *it = place.file;

	if (!it)
		return;
	it->file = it->file ?: objfiles_get(files, &it->ref);
	it->may_have_lines = objfile_state(it->file) != OBJFILE_FAILED;
	if (!it->may_have_lines)
		return;
	name->source = (struct code_source){ it->file, place.method, place.offset };
	name->id = hash_bytes(&name->source, sizeof(name->source), name->id);
}

struct code_name *assemblies_resolve(const struct code_name *name)
{
	const struct index *index = objfile_index(name->source.file);
	struct index_frame frame = name->lines[0];

	if (objfile_state(name->source.file) == OBJFILE_PENDING)
		return NULL;
	if (index)
		index_il_line(index, name->source.method, name->source.offset, &frame);
	return code_name_share(code_name_new(&frame, 1));
}

void assemblies_trim(struct assemblies *assemblies)
{
	if (assemblies->by_image.len >= MAX_ASSEMBLIES)
		assemblies_fini(assemblies);
}

void assemblies_fini(struct assemblies *assemblies)
{
	map_for_each(slot, &assemblies->by_image) {
		struct assembly_file *it = slot->ptr;

		objfile_unref(it->file);
		free((char *)it->ref.path);
		free(it);
	}
	map_fini(&assemblies->by_image);
	*assemblies = (struct assemblies){};
}
