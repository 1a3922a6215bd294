/* What BPF and user space exchange about interpreters' frames, whatever the language. */
#pragma once

#include "bpf/abi/shared.h"

enum runtime_walker {
	WALKER_NONE,
	WALKER_PYTHON,
	WALKER_PHP,
	WALKER_RUBY,
	WALKER_PERL,
};

#define RUNTIME_CONFIG_WORDS 13

/* How to walk one process, in one of the TABLE_WAYS slots that its pid picks. */
struct runtime_table {
	__u32 seq; /* odd while it is being written */
	__u32 walker;
	struct process_key key;
	__u64 config[RUNTIME_CONFIG_WORDS]; /* the walker's own */
};

/*
 * The key of a second table, which serves the forks of a process from their first sample. No
 * process's key has a start time of 0.
 */
static inline struct process_key family_key(const struct trace_head *head)
{
	return (struct process_key){ .pid = head->family, .exec_id = head->process.exec_id };
}

/* With every native frame, a stack stays within the 1,000 that Pyroscope takes. */
#define MAX_RUNTIME_ENTRIES 352
#define NO_ANCHOR MAX_RUNTIME_ENTRIES

/* An anchor follows the calls that one native frame is running, and tells which frame that is. */
enum runtime_entry_kind {
	RUNTIME_CALL,	     /* value: its symbol, or 0; position: within its code */
	RUNTIME_ANCHOR,	     /* value: an address in the frame, or 0; position: the next anchor */
	RUNTIME_IN_FRAME,    /* an anchor once it is placed; position: the native frame */
	RUNTIME_AFTER_FRAME, /* likewise, but it may be in a caller that the walk stepped over */
};

struct runtime_entry {
	__u64 value;
	__s32 position;
	__u32 kind;
};

#define RUNTIME_CUT 1	  /* there were more calls than these */
#define RUNTIME_UNSURE 2  /* the calls are right, but the anchors may not be */
#define RUNTIME_BY_CODE 4 /* no addresses: each frame of the interpreter's loop has one anchor */
#define RUNTIME_BY_RUN \
	8 /* likewise, and the calls stand for the interpreter's own frames: runs.h */
#define RUNTIME_OPEN_ROOT \
	16 /* with RUNTIME_BY_RUN: no loop may be running the last anchor's calls */

/* With RUNTIME_BY_RUN, a call's position is its line, or one of these. */
#define POSITION_IN_C (-1)	/* a function that is written in C */
#define POSITION_OF_MARKER (-2) /* no function at all, such as the collector */

#define COMPILED_MAX_SLOTS 24

/* How to get from code that the interpreter has compiled to its caller: see bpf/walk/compiled.h. */
struct compiled_code {
	__u64 text;	 /* the interpreter's own code */
	__u32 text_size; /* 0 if compiled code keeps a frame pointer, or there is none */
	/* A bit for each word of the stack that may be the return address; 0 if it is jumped to. */
      __u32 slots : 31;
	__u32 is_not_leaf : 1; /* anonymous code at the leaf is some other compiler's */
	struct {
		__u32 at, size;
	} callers[2]; /* the parts of the text that enter compiled code */
};

/* It comes ahead of a trace that has TRACE_INTERPRETED, and is cut after its last entry. */
struct runtime_stack {
	__u16 type;
	__u16 scratch;
	__u16 walker;
	__u16 flags;
	__u32 nr_entries;
	__u32 next_anchor; /* the first that has not been placed */
	__u64 sp;	   /* of the native frame that the walk has reached */
	struct compiled_code compiled;
	struct runtime_entry entries[MAX_RUNTIME_ENTRIES]; /* leaf first */
};

static inline __u64 runtime_stack_size(const struct runtime_stack *stack)
{
	return __builtin_offsetof(struct runtime_stack, entries) +
	       stack->nr_entries * sizeof(*stack->entries);
}

/* Call it after each step of the native walk, which took @c out of the frame @nth. */
static inline __attribute__((always_inline)) void runtime_place(struct runtime_stack *stack,
								const struct cursor *c, __u32 nth)
{
	__u64 next = stack->next_anchor, low = stack->sp, high = c->regs[ARCH_REG_SP];

	stack->sp = high;
	/* Or clang checks one copy and uses another, and the verifier loses the bound. */
	asm volatile("" : "+r"(next));
	if (next >= MAX_RUNTIME_ENTRIES)
		return;

	struct runtime_entry *anchor = &stack->entries[next];

	if (anchor->value < low || anchor->value >= high)
		return;
	stack->next_anchor = (__u32)anchor->position;
	anchor->position = (__s32)nth;
	anchor->kind = c->guessed ? RUNTIME_AFTER_FRAME : RUNTIME_IN_FRAME;
}

enum symbol_part {
	SYMBOL_NAME,
	SYMBOL_FILE,
	SYMBOL_SCOPE, /* its class or package, where the name lacks that */
	SYMBOL_LINES,
	NR_SYMBOL_PARTS,
};

#define SYMBOL_PIECE_SIZE 1024 /* a name, a file and a scope get one piece each */
#define MAX_LINES_PIECES 16
#define SYMBOL_HASH_STRIDE 8 /* words */
/* A stack's calls get no lines once this much has been gone through for the inner ones. */
#define MAX_STACK_SYMBOL_BYTES (512 << 10)

/*
 * A symbol is a function, known by a hash of all that is sent here. Its pieces come in order, ahead
 * of the first stack that has it. Each is cut after @len bytes of data.
 */
struct symbol_piece {
	__u16 type;
	__u8 part;
	__u8 width; /* of a character: 1, 2 or 4 bytes, each a code point; 0 for UTF-8 or no text */
	__u16 at, len;
	__u64 symbol;
	__u32 first_line;
	__u32 format; /* of the lines; the walker's own, or 0 if they were left out */
	__u64 data[SYMBOL_PIECE_SIZE / 8 + SYMBOL_HASH_STRIDE];
};

#define RUNTIME_STATE_WORDS 224

/* A walk in progress. */
struct runtime_walk {
	__u64 config[RUNTIME_CONFIG_WORDS];
	__u64 state[RUNTIME_STATE_WORDS]; /* the walker's own */
	/* The symbol being read. */
	struct symbol_source {
		__u64 addr;
		__u32 len, width;
	} parts[NR_SYMBOL_PARTS];
	__u64 symbol;
	__u64 is_partial; /* something was left out since a symbol was last looked up */
	__u64 word;	  /* for runtime_word() */
	__u32 last_anchor;
	__u32 bytes_read; /* of all the symbols so far */
	struct runtime_stack stack;
};

_Static_assert(sizeof(struct runtime_table) == 128, "runtime_table layout changed");
_Static_assert(sizeof(struct runtime_stack) == 56 + 16 * MAX_RUNTIME_ENTRIES, "layout changed");
_Static_assert(sizeof(struct symbol_piece) == 88 + SYMBOL_PIECE_SIZE, "layout changed");
