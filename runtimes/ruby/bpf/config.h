/* What the Ruby walker is told of a process, and the parts of Ruby's structures that never move. */
#pragma once

#include "bpf/abi/runtime.h"
#include "bpf/abi/tls.h"

/* The start of an rb_execution_context_t. Each fiber has one. */
struct ruby_context {
	__u64 stack, stack_words;
	__u64 frame; /* the innermost; its callers follow it, up to the end of the stack */
	__u64 tag, interrupts, fiber;
	__u64 thread;
};

#define RUBY_THREAD_RACTOR 24
#define RUBY_THREAD_VM 32

/* The start of an rb_control_frame_t. */
struct ruby_frame {
	__u64 pc, sp;
	__u64 iseq; /* the code: an instruction sequence */
	__u64 self;
	__u64 env; /* the address of the last word of a ruby_env */
};

/* What follows the local variables of a method or a block. */
struct ruby_env {
	__u64 memo;  /* may lead to the method */
	__u64 outer; /* without RUBY_ENV_LOCAL: the enclosing env, with a tag in its low bits */
	__u64 flags;
};

#define RUBY_FRAME_KIND_MASK 0x7fff0001
#define RUBY_FRAME_TOP 0x44440001
#define RUBY_FRAME_C_METHOD 0x55550001
#define RUBY_FRAME_C_BLOCK 0x66660001
#define RUBY_FRAME_DUMMY 0x79990001
#define RUBY_FRAME_FINISH 0x20 /* its return ends a run of vm_exec() */
#define RUBY_ENV_LOCAL 2

/* An object starts with a word of flags, which tell its kind. */
#define RUBY_KIND_MASK 0x1f
#define RUBY_KIND_CLASS 2
#define RUBY_KIND_MODULE 3
#define RUBY_KIND_STRING 5
#define RUBY_KIND_ARRAY 7
#define RUBY_KIND_INCLUDED 0x1c /* stands for a module among a class's ancestors */
#define RUBY_MEMO_MASK 0xf01f
#define RUBY_MEMO_VARIABLES 0x201a /* $~ and $_; its second word is the memo that it displaced */
#define RUBY_MEMO_METHOD 0x601a
#define RUBY_MEMO_ISEQ 0x701a
/* Set in an array that holds its items itself, and in a string that does not hold its text. */
#define RUBY_EMBED_FLAG 0x2000

/* The start of an rb_callable_method_entry_t. */
struct ruby_method {
	__u64 flags, class, definition;
};

/* The start of an rb_method_definition_t. */
struct ruby_definition {
	__u64 type; /* in the low four bits */
	__u64 iseq, rest_of_body[2];
	__u64 name_id;
	__u64 serial; /* never reused */
};

#define RUBY_DEFINED_IN_RUBY 0

#define RUBY_ISEQ_BODY 16
#define RUBY_BODY_NR_WORDS 4
#define RUBY_BODY_WORDS 8
#define RUBY_BODY_PATH 64
#define RUBY_BODY_LABEL 80
#define RUBY_MAX_BODY 256 /* how much of one can be read */

/* A body's insns_info. */
struct ruby_lines {
	__u64 entries; /* each starts with a line */
	__u64 positions;
	__u32 count, padding;
	__u64 ranks; /* a succ_index_table, which maps a position in the code to an entry */
};

#define RUBY_LINE_ENTRY_SIZE 12

/* Before 3.3, a class's name is one of its instance variables. 3.1 keeps those in an st_table. */
#define RUBY_31_CLASS_EXTENSION 24
#define RUBY_31_EXTENSION_VARIABLES 8
#define RUBY_31_TABLE_END 40
#define RUBY_31_TABLE_ENTRIES 48
/* 3.2 keeps them in an array, whose names are in a chain of shapes. */
#define RUBY_32_CLASS_VARIABLES 32

struct ruby_shape {
	__u64 edges, name_id;
	__u32 nr_variables, capacity;
	__u32 type, parent;
};

/* Offsets of fields. runtimes/derive_layout.py prints them. */
struct ruby_layout {
	__u16 release; /* 304 for 3.4 */
	__u16 frame_size;
	__u16 body_lines, body_method;
	__u16 string_text;
	__u16 singleton_flag;
	__u16 class_path, class_attached; /* from 3.3 */
};

struct ruby_config {
	struct tls_variable context; /* ruby_current_ec */
	__u64 names;		     /* the address of ruby_global_symbols.ids, or 0 */
	struct ruby_layout layout;
	struct compiled_code compiled;
	/* These move within a release, so they are read from its code. 0 if they were not found. */
	__u16 vm_heap, heap_flags, collecting_flag;
	__u16 vm_shapes;
};

/* A symbol's format: how its class's name is joined to its own. */
enum ruby_format {
	RUBY_FORMAT_METHOD,
	RUBY_FORMAT_SINGLETON,
	RUBY_FORMAT_COLLECTOR,
};

_Static_assert(sizeof(struct ruby_config) <= sizeof(__u64[RUNTIME_CONFIG_WORDS]), "too big");
