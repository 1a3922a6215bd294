/*
 * What every interpreter's walker builds on. A symbol is read whole while its frame keeps it alive,
 * and is known by its contents. So no address outlives the sample, and reuse cannot mislead.
 */
#pragma once

#include "bpf/regs.bpf.h"
#include "bpf/state.bpf.h"

#define NR_ANNOUNCED_SYMBOLS 8192

/* For a walker's own tables, which user space need not know of. */
#define FIXED_ARRAY_MAP(name, value_type, entries) \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(max_entries, entries);      \
		__type(key, __u32);                \
		__type(value, value_type);         \
	} name SEC(".maps")

/* User space adds one to have every symbol sent again. */
__u32 symbol_generation;

FIXED_ARRAY_MAP(announced_symbols, __u64, NR_ANNOUNCED_SYMBOLS);

/* The native walk has not begun, so its blocks are free. */
static __always_inline struct symbol_piece *piece_of(struct scratch *s)
{
	_Static_assert(sizeof(struct symbol_piece) <= sizeof(s->blocks), "no room for a piece");
	return (struct symbol_piece *)s->blocks;
}

/* Reads the @nth piece of the part that piece_of() names. Returns its size, or 0. */
static __always_inline __u64 read_piece(struct scratch *s, __u64 nth)
{
	struct symbol_piece *piece = piece_of(s);
	__u64 part = piece->part, at = nth * SYMBOL_PIECE_SIZE;

	barrier_var(part);
	if (part >= NR_SYMBOL_PARTS || at >= s->runtime.parts[part].len)
		return 0;

	__u64 len = s->runtime.parts[part].len - at;

	barrier_var(len);
	if (len > SYMBOL_PIECE_SIZE)
		len = SYMBOL_PIECE_SIZE;
	barrier_var(len);
	piece->width = s->runtime.parts[part].width;
	piece->at = at;
	piece->len = len;
	piece->data[len / 8] = 0;
	if (!bpf_probe_read_user(piece->data, len, (void *)(s->runtime.parts[part].addr + at)))
		return len;
	/* Its page is not in memory. Half of a name is no name. */
	s->runtime.parts[part].len = 0;
	s->runtime.symbol = mix(s->runtime.symbol, ~part);
	return 0;
}

/* These two return whether to go on to the next piece. */
__noinline int hash_piece(struct scratch *s, __u64 nth)
{
	__u64 len = s ? read_piece(s, nth) : 0;

	if (!s || !len)
		return false;

	const struct symbol_piece *piece = piece_of(s);
	__u64 hash = mix(s->runtime.symbol, *(const __u64 *)piece);

	/* Or the verifier follows the loop once for each range that it knows the size to be in. */
	len = READ_ONCE(piece->len);
	for (__u64 i = 0; i < SYMBOL_PIECE_SIZE / 8 && i * 8 < len; i++)
		hash = mix(hash, piece->data[i]);
	s->runtime.symbol = hash;
	return len == SYMBOL_PIECE_SIZE;
}

__noinline int send_piece(struct scratch *s, __u64 nth)
{
	__u64 len = s ? read_piece(s, nth) : 0;

	if (!s || !len)
		return false;
	if (!bpf_ringbuf_output(&records, piece_of(s), offsetof(struct symbol_piece, data) + len,
				BPF_RB_NO_WAKEUP))
		return len == SYMBOL_PIECE_SIZE;
	s->runtime.symbol = 0;
	return false;
}

#define for_each_piece(s, visit)                                               \
	for (__u64 part = 0; part < NR_SYMBOL_PARTS; part++) {                 \
		piece_of(s)->part = part;                                      \
		for (__u64 nth = 0; nth < MAX_SYMBOL_PIECES && visit(s, nth);) \
			nth++;                                                 \
	}

/*
 * Sets s->runtime.symbol from s->runtime.parts, and sends it if it is new. It is 0 if user space
 * cannot know it.
 */
__noinline int runtime_read_symbol(struct scratch *s, __u32 first_line, __u32 format)
{
	if (!s)
		return 0;
	piece_of(s)->type = RECORD_SYMBOL;
	piece_of(s)->first_line = first_line;
	piece_of(s)->format = format;
	s->runtime.symbol = mix(s->runtime.stack.walker, (__u64)first_line << 32 | format);
	for_each_piece(s, hash_piece);

	__u64 *sent = array_at(&announced_symbols, set_of(s->runtime.symbol, NR_ANNOUNCED_SYMBOLS));
	__u64 mark = s->runtime.symbol + READ_ONCE(symbol_generation);

	if (!sent || *sent == mark)
		return 0;
	piece_of(s)->symbol = s->runtime.symbol;
	for_each_piece(s, send_piece);
	if (s->runtime.symbol)
		*sent = mark;
	return 0;
}

static __always_inline struct runtime_entry *runtime_entry_at(struct scratch *s, __u64 nth)
{
	barrier_var(nth);
	if (nth >= MAX_RUNTIME_ENTRIES)
		return NULL;
	barrier_var(nth); /* as in next_frame() */
	return &s->runtime.stack.entries[nth];
}

/* False, with RUNTIME_CUT set, if only an anchor has room. */
static __always_inline bool runtime_has_room(struct scratch *s)
{
	if (s->runtime.stack.nr_entries < MAX_RUNTIME_ENTRIES - 1)
		return true;
	s->runtime.stack.flags |= RUNTIME_CUT;
	return false;
}

/* Adds a call of the symbol last read. */
static __always_inline void runtime_push_call(struct scratch *s, __s32 position)
{
	struct runtime_entry *entry = runtime_entry_at(s, s->runtime.stack.nr_entries);

	if (!entry)
		return;
	*entry = (struct runtime_entry){ s->runtime.symbol, position, RUNTIME_CALL };
	s->runtime.stack.nr_entries++;
	s->head.hash = mix(mix(s->head.hash, s->runtime.symbol), (__u32)position);
}

/*
 * Says that the calls since the last anchor run in the native frame that holds @addr. False if that
 * cannot be a caller's.
 */
static __always_inline bool runtime_push_anchor(struct scratch *s, __u64 addr)
{
	struct runtime_stack *stack = &s->runtime.stack;
	struct runtime_entry *entry = runtime_entry_at(s, stack->nr_entries);

	if (!entry)
		return false;
	*entry = (struct runtime_entry){ addr, NO_ANCHOR, RUNTIME_ANCHOR };
	entry = runtime_entry_at(s, s->runtime.last_anchor);
	if (entry && addr && addr <= entry->value)
		return false;
	if (entry)
		entry->position = (__s32)stack->nr_entries;
	else if (addr)
		stack->next_anchor = stack->nr_entries;
	s->runtime.last_anchor = stack->nr_entries++;
	s->head.hash = mix(s->head.hash, RUNTIME_ANCHOR);
	return true;
}

/* Forgets the calls so far. With none, the sample keeps its native stack. */
static __always_inline void runtime_discard(struct scratch *s)
{
	s->runtime.stack.nr_entries = 0;
	s->runtime.stack.flags = 0;
	s->runtime.stack.next_anchor = s->runtime.last_anchor = NO_ANCHOR;
}
