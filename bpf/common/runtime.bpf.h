/*
 * What every interpreter's walker builds on. A symbol is read whole while its frame keeps it alive,
 * and is known by a hash of its contents, so memory that is reused cannot mislead. That takes seven
 * reads or so. A walker that has a cheap key for the code, which is never reused, can skip them.
 */
#pragma once

#include "bpf/abi/runtime.h"

#define NR_ANNOUNCED_SYMBOLS 8192
#define NR_KEYED_SYMBOLS 16384

/* Otherwise runtimes/remote.c has stand-ins. */
#ifdef __bpf__
#include "bpf/common/regs.bpf.h"
#include "bpf/common/state.bpf.h"

/* For a walker's own tables, which user space need not know of. */
#define FIXED_ARRAY_MAP(name, value_type, entries) \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(max_entries, entries);      \
		__type(key, __u32);                \
		__type(value, value_type);         \
	} name SEC(".maps")

/* Random, since processes share the hashes. A change has every symbol sent again. */
__u64 symbol_seed;

/* By DWARF number, as the thread left it. A walker must check what it finds there. */
#define runtime_register(s, reg) ((s)->cursor.regs[reg])
#endif

/* CPUs share these with no lock. An entry that is read in mid-write matches no key. */
struct keyed_symbol {
	__u64 key_xor_symbol, symbol;
};

FIXED_ARRAY_MAP(announced_symbols, __u64, NR_ANNOUNCED_SYMBOLS);
FIXED_ARRAY_MAP(keyed_symbols, struct keyed_symbol, NR_KEYED_SYMBOLS);

/*
 * If it fails, @to holds zeroes. The page may be out of reach only for now, as after a fork, so the
 * symbol that is being read is not kept.
 */
static __always_inline bool runtime_read(struct scratch *s, void *to, __u64 size, __u64 addr)
{
	long failure = bpf_probe_read_user(to, size, (void *)addr);

	s->runtime.is_partial |= failure;
	return !failure;
}

/* 0 if it cannot be read. It takes none of BPF's stack. */
static __always_inline __u64 runtime_word(struct scratch *s, __u64 addr)
{
	runtime_read(s, &s->runtime.word, sizeof(s->runtime.word), addr);
	return s->runtime.word;
}

/* The native walk has not begun, so its blocks are free. */
static __always_inline struct symbol_piece *piece_of(struct scratch *s)
{
	_Static_assert(sizeof(struct symbol_piece) <= sizeof(s->blocks), "no room for a piece");
	return (struct symbol_piece *)s->blocks;
}

/* Reads the @nth piece of the symbol. Returns its size, or 0. */
static __always_inline __u64 read_piece(struct scratch *s, __u64 nth)
{
	struct symbol_piece *piece = piece_of(s);
	__u64 part = nth;

	barrier_var(part);
	if (part > SYMBOL_LINES)
		part = SYMBOL_LINES;
	barrier_var(part);

	struct symbol_source *source = &s->runtime.parts[part];
	__u64 at = (nth - part) * SYMBOL_PIECE_SIZE, len = source->len - at;

	piece->part = part;
	piece->width = source->width;
	piece->at = at;
	piece->len = 0;
	if (at >= source->len)
		return 0;
	barrier_var(len);
	if (len > SYMBOL_PIECE_SIZE)
		len = SYMBOL_PIECE_SIZE;
	barrier_var(len);
	for (int i = 0; i < SYMBOL_HASH_STRIDE; i++)
		piece->data[len / 8 + i] = 0;
	if (runtime_read(s, piece->data, len, source->addr + at))
		return piece->len = len;
	/* Its page is not in memory. What is sent must be what was hashed. */
	source->len = at;
	return 0;
}

/* These two return the piece's size. */
__noinline int hash_piece(struct scratch *s, __u64 nth)
{
	if (!s || !read_piece(s, nth))
		return 0;

	const struct symbol_piece *piece = piece_of(s);
	__u64 hash = mix(s->runtime.symbol, *(const __u64 *)piece);

	/* The verifier follows every round, and a branch costs it more than arithmetic does. */
	for (__u64 i = 0; i < SYMBOL_PIECE_SIZE / 8 && i * 8 < READ_ONCE(piece->len);) {
		for (int n = 0; n < SYMBOL_HASH_STRIDE; n++)
			hash = mix(hash, piece->data[i + n]);
		i += SYMBOL_HASH_STRIDE;
	}
	s->runtime.symbol = hash;
	s->runtime.bytes_read += piece->len;
	return piece->len;
}

__noinline int send_piece(struct scratch *s, __u64 nth)
{
	__u64 len = s ? read_piece(s, nth) : 0;

	/*
	 * The name is sent even if it is empty, as the format alone may tell what the symbol is. A
	 * process with endless new code must leave room for the samples of others.
	 */
	if (s && (len || nth == SYMBOL_NAME) &&
	    (ring_used() > ring_size / 8 * 7 ||
	     bpf_ringbuf_output(&records, piece_of(s), offsetof(struct symbol_piece, data) + len,
				BPF_RB_NO_WAKEUP)))
		s->runtime.symbol = 0;
	return (int)len;
}

static __always_inline void visit_pieces(struct scratch *s, int (*visit)(struct scratch *, __u64))
{
	visit(s, SYMBOL_NAME);
	visit(s, SYMBOL_FILE);
	visit(s, SYMBOL_SCOPE);
	for (__u64 nth = 0; nth < MAX_LINES_PIECES; nth++)
		if (visit(s, SYMBOL_LINES + nth) != SYMBOL_PIECE_SIZE)
			break;
}

/*
 * Sets s->runtime.symbol from s->runtime.parts, and sends it if it is new. It is 0 if user space
 * cannot know it.
 */
__noinline int runtime_read_symbol(struct scratch *s, __u32 first_line, __u32 format)
{
	if (!s)
		return 0;
	/* This runs with interrupts off. */
	if (s->runtime.bytes_read > MAX_STACK_SYMBOL_BYTES) {
		s->runtime.is_partial = true;
		if (s->runtime.parts[SYMBOL_LINES].len)
			s->runtime.parts[SYMBOL_LINES].len = format = 0;
	}
	piece_of(s)->type = RECORD_SYMBOL;
	piece_of(s)->first_line = first_line;
	piece_of(s)->format = format;
	s->runtime.symbol = mix(mix(READ_ONCE(symbol_seed), s->runtime.stack.walker),
				(__u64)first_line << 32 | format);
	/* A process can change a name between the two reads, so only its cgroup trusts it. */
	s->runtime.symbol = mix(s->runtime.symbol, s->head.cgroup);
	visit_pieces(s, hash_piece);

	__u64 *sent = array_at(&announced_symbols, set_of(s->runtime.symbol, NR_ANNOUNCED_SYMBOLS));

	if (!sent || *sent == s->runtime.symbol)
		return 0;
	piece_of(s)->symbol = s->runtime.symbol;
	visit_pieces(s, send_piece);
	*sent = s->runtime.symbol;
	return 0;
}

/* What a walker mixes its keys from. It differs between processes, and when symbols are resent. */
static __always_inline __u64 runtime_key_seed(const struct scratch *s)
{
	const struct process_key *process = &s->head.process;

	return mix(mix(mix(READ_ONCE(symbol_seed), s->head.cgroup), process->start_ns),
		   (__u64)process->pid << 32 | process->exec_id);
}

/* Sets s->runtime.symbol to the one that was kept under @key. False if there is none. */
static __always_inline bool runtime_recall_symbol(struct scratch *s, __u64 key)
{
	const struct keyed_symbol *kept = array_at(&keyed_symbols, set_of(key, NR_KEYED_SYMBOLS));

	s->runtime.is_partial = false;
	if (!kept)
		return false;
	s->runtime.symbol = READ_ONCE(kept->symbol);
	return (READ_ONCE(kept->key_xor_symbol) ^ s->runtime.symbol) == key;
}

/* Keeps the symbol last read under @key, unless another reading might get more of it. */
static __always_inline void runtime_keep_symbol(struct scratch *s, __u64 key)
{
	struct keyed_symbol *kept = array_at(&keyed_symbols, set_of(key, NR_KEYED_SYMBOLS));

	if (kept && s->runtime.symbol && !s->runtime.is_partial)
		*kept = (struct keyed_symbol){ key ^ s->runtime.symbol, s->runtime.symbol };
}

/* Leaves every part of the next symbol empty. */
static __always_inline void runtime_clear_symbol(struct scratch *s)
{
	for (int i = 0; i < NR_SYMBOL_PARTS; i++)
		s->runtime.parts[i] = (struct symbol_source){};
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

/* For a walk by runs that has reached the root, or has been cut: gives the last calls an anchor. */
static __always_inline void runtime_end_runs(struct scratch *s)
{
	struct runtime_stack *stack = &s->runtime.stack;
	const struct runtime_entry *last = runtime_entry_at(s, stack->nr_entries - 1);

	stack->flags |= RUNTIME_BY_RUN;
	if (!last || last->kind != RUNTIME_CALL)
		return;
	runtime_push_anchor(s, 0);
	if (!(stack->flags & RUNTIME_CUT))
		stack->flags |= RUNTIME_OPEN_ROOT;
}

/* Forgets the calls so far. With none, the sample keeps its native stack. */
static __always_inline void runtime_discard(struct scratch *s)
{
	s->runtime.stack.nr_entries = 0;
	s->runtime.stack.flags = 0;
	s->runtime.stack.next_anchor = s->runtime.last_anchor = NO_ANCHOR;
}
