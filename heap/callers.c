#include "heap/callers.h"

#include "base/text.h"
#include "heap/coverage.h"
#include "heap/uprobe/allocator.h"
#include "runtimes/generated.h"
#include "runtimes/interpreted.h"

static bool is_allocator(const struct trace *trace, size_t nth)
{
	const struct interpreted *calls = trace->interpreted;
	uint64_t addr = trace_user_frames(trace)[nth];
	const struct mapping *mapping = trace_mapping(trace, addr);
	const struct index *index = mapping_index(mapping);
	struct index_frame frame;

	if (mapping->is_heap_library || !index)
		return mapping->is_heap_library;
	if (calls && calls->calls[0].host != INTERPRETED_UNPLACED && index_runtime(index))
		return nth < calls->calls[0].host;
	if (trace->head.kind == SAMPLE_FAULT && allocator_has_malloc(index) &&
	    !coverage_is_program(trace->process, mapping))
		return true;
	return index_frames(index, mapping_file_off(mapping, addr), &frame, 1) &&
	       (text_starts_with(frame.name, "_Znw") || text_starts_with(frame.name, "_Zna"));
}

size_t callers_first_frame(const struct trace *trace, size_t nr_user)
{
	size_t first = 0;

	/* A Java object is charged to the method that made it. */
	for (size_t i = 0;
	     trace->head.flags & TRACE_JAVA_HEAP && trace->generated && i < trace->generated->len;
	     i++) {
		const struct generated_name *it = &trace->generated->names[i];

		if (it->frame < nr_user &&
		    !(it->name && text_starts_with(it->name->lines->name, "stub<")))
			return it->frame;
	}
	while (first < nr_user && is_allocator(trace, first))
		first++;
	return first < nr_user || trace->head.kind == SAMPLE_ALLOC ? first : 0;
}
