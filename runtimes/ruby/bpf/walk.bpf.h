/* The state of a walk through CRuby's frames. */
#pragma once

#include "bpf/common/runtime.bpf.h"
#include "runtimes/ruby/bpf/config.h"

#define RUBY_RACTOR_WORDS 80 /* its running_ec is among these */
#define RUBY_BLOCK_BITS 512

enum ruby_phase {
	RUBY_NEXT_FRAME,
	RUBY_FIND_METHOD,
	RUBY_FIND_CODE,
	RUBY_FIND_CLASS,
	RUBY_FIND_VARIABLE,
	RUBY_READ_SYMBOL,
	RUBY_PUSH_CALL,
	RUBY_DONE,
	RUBY_DAMAGED,
};

/* Part of a succ_index_table: a bit for each word of code, set where an entry starts. */
struct ruby_rank_block {
	__u32 rank, padding;
	__u64 word_ranks; /* 9 bits for each word of bits but the first */
	__u64 bits[RUBY_BLOCK_BITS / 64];
};

struct ruby_walk {
	__u64 phase;
	__u64 context_addr, vm, is_collecting;
	__u64 next, end; /* of the frames */
	__u64 key_seed;
	struct ruby_context context;
	/* The frame being named. */
	struct ruby_frame frame;
	__u64 frame_flags;
	struct ruby_env env;
	__u64 method_addr; /* 0 if it has none */
	struct ruby_method method;
	struct ruby_definition definition;
	__u64 key; /* 0 if its symbol is not to be kept */
	__u64 class, format;
	__s64 position;
	/* The search of a class's instance variables. */
	__u64 variables, variable, nr_variables, is_singleton;
	union {
		__u64 body[RUBY_MAX_BODY / 8];
		__u64 ractor[RUBY_RACTOR_WORDS];
	};
	union {
		__u64 object[5];
		struct ruby_shape shape;
		struct ruby_rank_block block;
	};
};

_Static_assert(sizeof(struct ruby_walk) <= sizeof(__u64[RUNTIME_STATE_WORDS]), "too big");

#define RUBY_WALK(s) ((struct ruby_walk *)(s)->runtime.state)
#define RUBY_CONFIG(s) ((const struct ruby_config *)(s)->runtime.config)
#define RUBY_AT(s, field) (RUBY_CONFIG(s)->layout.field)
/* A word of the body of the code last read. */
#define RUBY_BODY(s, offset) (RUBY_WALK(s)->body[(offset) % RUBY_MAX_BODY / 8])
