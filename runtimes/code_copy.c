/* The walkers of generated code, with stand-ins for what they ask of the kernel. */
#include "runtimes/code_copy.h"

#include "base/alloc.h"

struct scratch {
	struct trace_head head;
	struct cursor cursor;
	struct code_walk code;
	struct code_copy *copy;
	struct target_reader *reader;
	__u64 map_entry[5];
};

static _Thread_local struct scratch *current;

static long bpf_probe_read_user(void *to, __u64 size, void *from)
{
	current->reader->failed = false;
	return target_read(current->reader, (uint64_t)from, to, size) ? 0 : -1;
}

static __u64 code_stack_word(struct scratch *s, __u64 addr)
{
	const struct bytes *stack = &s->copy->stack;
	__u64 word = 0, at = addr - s->copy->stack_addr;

	if (addr % 8)
		return 0;
	if (at < stack->len && stack->len - at >= sizeof(word))
		memcpy(&word, stack->items + at, sizeof(word));
	else if (s->copy->is_stopped)
		bpf_probe_read_user(&word, sizeof(word), (void *)addr);
	return word;
}

static void push_frame(struct scratch *s, __u64 addr)
{
	vec_push(&s->copy->pcs, addr);
	s->head.nr_user++;
}

/* The walkers' maps only save time, so every entry can be empty. */
static void *empty_entry(uint32_t index)
{
	return memset(current->map_entry, 0, sizeof(current->map_entry));
}

#define __noinline static /* NOLINT(bugprone-reserved-identifier) */
#define barrier_var(x) (void)(x)
#define READ_ONCE(x) (x)
#define FIXED_ARRAY_MAP(name, value_type, entries) struct name
#define array_at(map, index) empty_entry(index)
#define code_is_late(s) (!(s)->copy->is_stopped)
#define CODE_CAN_ASK_FOR_COPY false

#include "bpf/walk/code_walkers.bpf.h"

void code_copy_step(struct code_copy *copy, enum code_walker walker,
		    const struct jit_target *target, struct target_reader *r)
{
	AUTO(free) struct scratch *s = current = xcalloc(1, sizeof(*s));
	bool is_over = false;

	s->copy = copy;
	s->reader = r;
	s->cursor = copy->cursor;
	s->head.nr_user = (__u16)copy->nr_user;
	s->code.walker = walker;
	s->code.is_in_file = copy->is_in_file;
	s->code.is_next = true;
	s->code.caller_sp = copy->is_caller ? copy->cursor.regs[ARCH_REG_SP] : 0;
	memcpy(s->code.config, target->config, sizeof(s->code.config));
	memcpy(s->code.state, copy->state, sizeof(copy->state));
	copy->pcs.len = copy->frames.len = 0;
	/* Some steps add no frame. */
	for (int i = 0; s->code.is_next && !is_over; i++)
		is_over = i < 2 * MAX_USER_FRAMES ? run_code_walker(s) : code_is_stuck(s);
	memcpy(copy->state, s->code.state, sizeof(copy->state));
	vec_append(&copy->frames, s->code.stack.frames, s->code.stack.nr_frames);
	copy->cursor = s->cursor;
	copy->nr_user = s->head.nr_user;
	copy->end = is_over ? s->head.end : STACK_COPIED;
	current = NULL;
}

void code_copy_fini(struct code_copy *copy)
{
	vec_fini(&copy->stack);
	vec_fini(&copy->pcs);
	vec_fini(&copy->frames);
}
