#include "runtimes/roles.h"

#include "base/text.h"
#include "runtimes/runtime.h"

static bool covers(const struct index *index, struct index_code code, uint64_t file_off)
{
	uint32_t start;

	if (code.size || !code.file_off)
		return file_off - code.file_off < code.size;
	return index_unnamed_start(index, file_off, &start) && start == code.file_off;
}

enum frame_role role_of(const struct runtime_module *module, const struct mapping *mapping,
			uint64_t addr)
{
	const struct index *index = mapping_index(mapping);
	const struct index_runtime *file = index ? index_runtime(index) : NULL;
	struct index_frame frame;
	uint64_t file_off;

	if (!index)
		return mapping && mapping->may_be_generated ? ROLE_GENERATED : ROLE_FOREIGN;
	if (!file || file->walker != module->walker)
		return module->coroutine_library &&
				       index_find_function(index, module->coroutine_library,
							   &file_off) ?
			       ROLE_COROUTINE :
			       ROLE_FOREIGN;
	file_off = mapping_file_off(mapping, addr);
	if (covers(index, file->loop[0], file_off) || covers(index, file->loop[1], file_off))
		return ROLE_LOOP;
	if (covers(index, file->start, file_off))
		return ROLE_START;
	if (!index_frames(index, file_off, &frame, 1))
		return ROLE_UNNAMED;
	for (size_t i = 0; i < ARRAY_SIZE(module->handlers) && module->handlers[i]; i++)
		if (text_starts_with(frame.name, module->handlers[i]))
			return ROLE_HANDLER;
	return ROLE_NAMED;
}
