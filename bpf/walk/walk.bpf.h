/*
 * Walking the current thread's user stack with the tables that user space has loaded.
 *
 * The functions that are not static are verified once, on their own, which keeps the programs far
 * below the verifier's limits. They must check their pointers for NULL.
 */
#pragma once

#include "bpf/common/regs.bpf.h"
#include "bpf/common/slots.bpf.h"
#include "bpf/common/state.bpf.h"
#include "bpf/walk/compiled.h"
#include "bpf/walk/generated.bpf.h"
#include "bpf/walk/runtimes.bpf.h"
#include "bpf/walk/step.h"

/*
 * With the kernel's defences against speculation, a return costs more than a whole step. So the
 * common step makes no call, and one call takes many of them.
 */
#define FRAMES_PER_CALL 8
#define IN_NO_FILE 1 /* as the cfa_off of a rule that is UNWIND_NO_TABLE */

const volatile bool walk_by_frame_pointers;
const volatile __u32 nr_process_sets = 1;
const volatile __u32 nr_granule_sets = 1;
const volatile __u32 nr_cached_rules = 1;

/* Odd while user space overwrites anything that the granule sets or the pool already held. */
__u32 pool_seq;

struct pool_unit {
	__u32 words[ROWS_ALIGN / 4];
};

/*
 * The rule last found for an address. Every CPU reads and writes these with no lock: the key is
 * stored mixed with the rule, so an entry that was read in mid-write matches nothing.
 */
struct cached_rule {
	__u64 check;
	__u64 rule[2];
	__u64 reserved;
};

ARRAY_MAP(process_tables, struct process_table, BPF_F_MMAPABLE);
ARRAY_MAP(granule_sets, struct granule_set, BPF_F_MMAPABLE);
ARRAY_MAP(row_pool, struct pool_unit, BPF_F_MMAPABLE);
ARRAY_MAP(cached_rules, struct cached_rule, 0);

enum lookup {
	LOOKUP_FOUND,
	LOOKUP_MISS, /* user space may know more */
	LOOKUP_NOT_CODE,
};

__noinline int load_block(struct scratch *s, __u64 block)
{
	return s && read_stack_block(s, block);
}

STEP_INLINE bool step_read(struct step_source *source, __u64 addr, __u64 *value)
{
	struct scratch *s = (struct scratch *)source;
	__u64 block = addr & ~(__u64)(STACK_BLOCK - 1), way = addr / STACK_BLOCK % 2;

	if (addr % 8 || (s->block_addr[way] != block && !load_block(s, block)))
		return false;
	*value = s->blocks[way][addr % STACK_BLOCK / 8];
	return true;
}

STEP_INLINE const void *step_rows_at(const struct step_source *source, __u32 pos)
{
	return array_at(&row_pool, pos);
}

__noinline int rule_in_file(struct scratch *s, __u32 file, __u64 file_off)
{
	__u64 key = GRANULE_KEY(file, (__u32)(file_off >> GRANULE_SHIFT));
	const struct granule_set *set = array_at(&granule_sets, set_of(key, nr_granule_sets));
	__u32 seq = READ_ONCE(pool_seq);

	order_loads();
	if (!s || !set || seq % 2)
		return LOOKUP_MISS;

	__u32 pos = 0;
	bool found = false;

	for (int way = 0; way < TABLE_WAYS && !found; way++) {
		found = READ_ONCE(set->ways[way].key) == key;
		order_loads();
		pos = READ_ONCE(set->ways[way].pos);
	}
	if (found && pos != GRANULE_NO_TABLE)
		found = step_find_rule(NULL, pos, file_off & GRANULE_MASK, &s->rule);
	order_loads();
	return found && READ_ONCE(pool_seq) == seq ? LOOKUP_FOUND : LOOKUP_MISS;
}

__noinline int rule_in_tables(struct scratch *s)
{
	const struct process_table *table = s ? array_at(&process_tables, s->table) : NULL;

	if (!table)
		return LOOKUP_MISS;

	__u64 pc = s->cursor.pc, at = 0;
	__u32 seq = READ_ONCE(table->seq);

	order_loads();
	/* Unused entries start at the highest address. */
	for (__u64 half = MAX_TABLE_MAPPINGS / 2; half; half /= 2) {
		__u64 start = table->mappings[at + half].start;
		/* Without a branch, which the verifier would have to follow both ways. */
		__u64 step = ~(start | (pc - start)) >> 63;

		barrier_var(step);
		at += step * half;
	}

	struct table_mapping mapping = table->mappings[at];
	bool complete = table->complete;
	__u64 file_off = pc - mapping.start + mapping.file_off;
	bool is_runtimes = mapping.file == table->runtime.file &&
			   file_off - table->runtime.file_off < table->runtime.size;

	if (table->generation != s->head.generation)
		return LOOKUP_MISS;
	if (!slot_is_intact(&table->seq, seq))
		return LOOKUP_MISS;
	/* An address that a table led to is more likely new code than a wrong turn. */
	if (pc - mapping.start >= mapping.size)
		return complete && s->cursor.guessed ? LOOKUP_NOT_CODE : LOOKUP_MISS;
	s->rule = (struct unwind_rule){ .kind = UNWIND_NO_TABLE,
					.cfa_off = mapping.file == FILE_NO_TABLE ? IN_NO_FILE : 0 };
	if (mapping.file == FILE_GENERATED || is_runtimes)
		s->rule = (struct unwind_rule){ .kind = UNWIND_GENERATED, .cfa_off = is_runtimes };
	else if (mapping.file != FILE_NO_TABLE)
		return rule_in_file(s, mapping.file, file_off);
	return LOOKUP_FOUND;
}

/* Leaves the rule for the cursor's address in s->rule. */
static __always_inline enum lookup find_rule(struct scratch *s)
{
	if (walk_by_frame_pointers) {
		s->rule = (struct unwind_rule){ .kind = UNWIND_NO_TABLE };
		return LOOKUP_FOUND;
	}

	__u64 key = mix(s->head.generation * 0xd6e8feb86659fd93ULL, s->cursor.pc);
	struct cached_rule *cached = array_at(&cached_rules, (key >> 32) & (nr_cached_rules - 1));
	__u64 *rule = (__u64 *)&s->rule;

	if (!cached)
		return LOOKUP_MISS;
	rule[0] = READ_ONCE(cached->rule[0]);
	rule[1] = READ_ONCE(cached->rule[1]);
	if (READ_ONCE(cached->check) == (key ^ rule[0] ^ mix(0, rule[1])))
		return LOOKUP_FOUND;

	enum lookup result = rule_in_tables(s);

	if (result == LOOKUP_FOUND) {
		cached->rule[0] = rule[0];
		cached->rule[1] = rule[1];
		cached->check = key ^ rule[0] ^ mix(0, rule[1]);
	}
	return result;
}

__noinline int step_out_of_compiled(struct scratch *s)
{
	return s && s->rule.kind == UNWIND_NO_TABLE && s->rule.cfa_off == IN_NO_FILE &&
	       s->runtime.stack.nr_entries &&
	       step_compiled((struct step_source *)s, &s->cursor, &s->runtime.stack.compiled);
}

__noinline int step_by_any_rule(struct scratch *s)
{
	return s && step((struct step_source *)s, &s->cursor, &s->rule);
}

/* Records the cursor's frame and moves to its caller. True, with the end set, when done. */
static __always_inline bool walk_frame(struct scratch *s)
{
	if (s->head.nr_user >= MAX_USER_FRAMES) {
		s->head.end = STACK_TOO_DEEP;
		return true;
	}

	enum lookup result = find_rule(s);

	if (result != LOOKUP_FOUND) {
		s->head.end = result == LOOKUP_MISS ? STACK_COPIED : STACK_STUCK;
		return true;
	}
	if (s->rule.kind == UNWIND_GENERATED) {
		s->code.is_next = true;
		s->code.is_in_file = s->rule.cfa_off;
		return false;
	}
	push_frame(s, s->cursor.pc);
	if (step_is_plain(&s->rule) ? step_plain((struct step_source *)s, &s->cursor, &s->rule) :
				      step_out_of_compiled(s) || step_by_any_rule(s))
		return false;
	s->head.end = s->rule.kind == UNWIND_ROOT ? STACK_WHOLE : STACK_STUCK;
	return true;
}

__noinline int walk_frames(struct scratch *s)
{
	for (__u64 i = 0; i < FRAMES_PER_CALL; i++) {
		if (!s || walk_frame(s))
			return true;
		if (has_anchor_ahead(s) || s->code.is_next)
			break;
	}
	return false;
}

static long walk_next(__u32 nth, struct scratch **s)
{
	if (!(*s)->code.is_next && walk_frames(*s))
		return 1;
	if ((*s)->code.is_next && step_generated(*s))
		return 1;
	if (has_anchor_ahead(*s))
		place_anchor(*s);
	return 0;
}

/* Undoes what uprobes, ours or anyone's, have done to the thread's registers and stack. */
static __always_inline void undo_uprobes(struct task_struct *task, struct cursor *c)
{
	struct uprobe_task *utask = task->utask;

	c->trampoline = 0;
	if (!utask)
		return;
	c->trampoline = task->mm->uprobes_state.xol_area->vaddr;

	struct return_instance *pending = utask->return_instances;

	for (int i = 0; i < MAX_HIJACKED; i++) {
		c->hijacked[i].slot = pending ? pending->stack : 0;
		c->hijacked[i].ra = pending ? pending->orig_ret_vaddr : 0;
		pending = pending ? pending->next : NULL;
	}
	if (utask->xol_vaddr && c->pc - utask->xol_vaddr < XOL_SLOT_SIZE) {
		c->pc += utask->vaddr - utask->xol_vaddr;
	} else if (c->pc - c->trampoline < XOL_SLOT_SIZE) {
		/* The first slot for stepping out of line holds the return probes' trampoline. */
		leave_trampoline(c);
	}
}

static __always_inline bool find_process_table(struct scratch *s)
{
	struct slot_read read;
	const struct process_table *table =
		find_slot(&process_tables, nr_process_sets, &s->head.process, &read);

	if (!table)
		return false;

	__u64 generation = table->generation;

	if (!slot_is_intact(&table->seq, read.seq))
		return false;
	s->table = read.index;
	s->head.generation = generation;
	return true;
}

/* Leaves the whole stack from s->cursor outwards to user space. */
static __always_inline void leave_user_stack(struct scratch *s)
{
	undo_uprobes(bpf_get_current_task_btf(), &s->cursor);
	runtime_discard(s);
	s->head.family = family_of(bpf_get_current_task_btf());
	s->head.end = STACK_COPIED;
}

/* Adds the frames from s->cursor outwards to the record, and sets its end. */
__noinline int walk_user_stack(struct scratch *s)
{
	if (!s)
		return 0;
	undo_uprobes(bpf_get_current_task_btf(), &s->cursor);
	walk_runtime(&s);
	forget_generated(s);
	s->block_addr[0] = s->block_addr[1] = NO_BLOCK;
	s->head.end = STACK_COPIED;
	if (walk_by_frame_pointers || find_process_table(s))
		bpf_loop(MAX_USER_FRAMES + 1, walk_next, &s, 0);
	return 0;
}
