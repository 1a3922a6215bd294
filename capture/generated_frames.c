#include "capture/generated_frames.h"

#include "base/alloc.h"

static void add_entries(struct code_trace *code, const struct code_frame *frames, size_t count,
			const uint64_t *user_frames, size_t nr_user)
{
	while (code->entries.len &&
	       code->entries.items[code->entries.len - 1].frame.frame >= nr_user)
		code_name_unref(code->entries.items[--code->entries.len].name);
	vec_reserve(&code->entries, count);
	for (size_t i = 0; i < count && frames[i].frame < nr_user; i++)
		vec_push(&code->entries,
			 (struct code_entry){ frames[i], user_frames[frames[i].frame] });
}

struct code_trace *generated_frames_new(const struct code_stack *stack, const uint64_t *user_frames,
					size_t nr_user)
{
	if (!stack)
		return NULL;

	struct code_trace *code = xcalloc(1, sizeof(*code));

	code->thread = stack->thread;
	add_entries(code, stack->frames, stack->nr_frames, user_frames, nr_user);
	return code;
}

void generated_frames_take_step(struct code_trace *code, struct trace_head *head,
				uint64_t *user_frames)
{
	const struct code_copy *copy = code->copy;

	for (size_t i = 0; i < copy->pcs.len && head->nr_user + i < MAX_USER_FRAMES; i++)
		user_frames[head->nr_user + i] = copy->pcs.items[i];
	head->nr_user = (uint16_t)MIN(copy->nr_user, MAX_USER_FRAMES);
	head->end = copy->end;
	add_entries(code, copy->frames.items, copy->frames.len, user_frames, head->nr_user);
}

void generated_frames_check(const struct code_trace *code, struct trace_head *head)
{
	for (size_t i = 0; code && i < code->entries.len; i++) {
		if (code->entries.items[i].is_no_frame &&
		    code->entries.items[i].frame.frame < head->nr_user) {
			head->nr_user = code->entries.items[i].frame.frame;
			head->end = STACK_STUCK;
		}
	}
}

static struct code_name *collector_name(const struct runtime *runtime)
{
	return code_name_share(
		code_name_new(&(struct index_frame){ runtime->jit->collector, "" }, 1));
}

static bool has_no_rows(const struct runtime *runtime, const struct mapping *mapping)
{
	return (mapping->may_be_generated && !mapping_index(mapping)) ||
	       (runtime->jit->has_code_in_images && mapping_is_foreign_image(mapping));
}

bool generated_frames_finish(const struct code_trace *code, struct trace *trace)
{
	struct instance_view view = instance_view_of(trace->process);
	struct generated_name names[MAX_USER_FRAMES];
	size_t len = 0, next = 0;
	bool was_guessed = false;

	for (size_t i = 0; view.runtime && i < trace->head.nr_user; i++) {
		uint64_t addr = trace_user_frames(trace)[i];

		if (code && next < code->entries.len && code->entries.items[next].frame.frame == i)
			names[len++] = (struct generated_name){
				code_name_ref(code->entries.items[next++].name), i
			};
		else if (addr - view.collector < view.collector_size)
			names[len++] = (struct generated_name){ collector_name(view.runtime), i };
		else if (i + 1 < trace->head.nr_user)
			was_guessed |= has_no_rows(view.runtime, trace_mapping(trace, addr));
	}
	if (was_guessed && view.runtime->jit->reuses_frame_pointer &&
	    trace->head.end == STACK_WHOLE)
		trace->head.end = STACK_GUESSED;
	if (len) {
		trace->generated = xmalloc(sizeof(*trace->generated) + len * sizeof(*names));
		*trace->generated = (struct generated){ view.runtime, len };
		memcpy(trace->generated->names, names, len * sizeof(*names));
	}
	return !was_guessed || !view.target;
}
