#include "heap/coverage.h"

#include "heap/uprobe/allocator.h"

bool coverage_is_program(const struct process *process, const struct mapping *mapping)
{
	return process->space->exe_path && strcmp(process->space->exe_path, mapping->path) == 0;
}

/* A change of protection maps code anew, as the library's own does where symbols lie among code. */
static uint64_t first_mapped_ns(const struct space *space, const struct mapping *mapping)
{
	while (mapping->info.mapped_ns) {
		const struct span *before =
			space_find(space, mapping->info.start, mapping->info.mapped_ns - 1);

		if (!before || mapping_file_key(before->mapping) != mapping_file_key(mapping))
			break;
		mapping = before->mapping;
	}
	return mapping->info.mapped_ns;
}

/*
 * glibc's loader maps libraries in their order. Of those that were there before us, we can't tell.
 */
static bool comes_after_glibc(const struct space *space, const struct mapping *mapping)
{
	space_for_each(span, space)
	{
		const struct index *index = mapping_index(span->mapping);

		if (index && allocator_is_glibc(index) &&
		    mapping_file_key(span->mapping) != mapping_file_key(mapping))
			return first_mapped_ns(space, span->mapping) <
			       first_mapped_ns(space, mapping);
	}
	return false;
}

bool coverage_by_library(const struct process *process, const struct mapping *mapping)
{
	const struct index *index = mapping_index(mapping);

	return index && !coverage_is_program(process, mapping) && allocator_has_malloc(index) &&
	       !comes_after_glibc(process->space, mapping);
}
