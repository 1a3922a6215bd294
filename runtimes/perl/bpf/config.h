/* What the Perl walker is told of a process, and the parts of Perl's structures that never move. */
#pragma once

#include "bpf/abi/runtime.h"
#include "bpf/abi/tls.h"

/* The head of an SV. The low byte of its flags is its type. */
struct perl_value {
	__u64 body;
	__u32 refs, flags;
	__u64 array; /* of a hash */
};

#define PERL_TYPE_GLOB 9
#define PERL_TYPE_HASH 12
#define PERL_TYPE_CODE 13

/* The body of a sub, an XPVCV. */
struct perl_code {
	__u64 before_stash[4];
	__u64 stash;
	__u64 start, root;
	__u64 name; /* a glob; with PERL_CODE_NAMED, a key */
	__u64 file, pads, outside;
	__u32 outside_seq, flags;
	__s32 depth; /* how many calls of it are running */
};

#define PERL_CODE_NAMED 0x8000
#define PERL_CODE_LEXICAL 0x10000

/* The body of a glob, an XPVGV. */
struct perl_glob {
	__u64 before_name[4];
	__u64 name, stash;
};

/* A stash is the hash of a package. Its name is in the hash's auxiliary part. */
#define PERL_HASH_HAS_AUX 0x2000000
#define PERL_HASH_MAX 24
#define PERL_AUX_NAME 0
#define PERL_AUX_NR_NAMES 28

/* A hash key, a HEK. Its flags follow the NUL that ends its text. */
#define PERL_KEY_LEN 4
#define PERL_KEY_TEXT 8
#define PERL_KEY_UTF8 1

/* A COP is the op that starts a statement. Its file is a C string with threads, else a glob. */
#define PERL_COP_LINE 36
#define PERL_COP_FILE 48

/* A PERL_SI: one stack of contexts. Magic, sorting and signal handlers each begin another. */
struct perl_level {
	__u64 values, contexts;
	__u64 previous, next;
	__s32 top, room;
	__s32 top_call; /* from PERL_FIRST_WITH_TOP_CALL: the last context of a sub or an eval */
};

#define PERL_FIRST_WITH_TOP_CALL 32

/* A context starts with a byte that holds its type and some flags. */
#define PERL_CONTEXT_TYPE_MASK 0xf
#define PERL_CONTEXT_SORT 0
#define PERL_CONTEXT_SUB 9
#define PERL_CONTEXT_EVAL 11
#define PERL_SUB_FAKE 0x80   /* code in a regular expression, which is part of its caller */
#define PERL_EVAL_BLOCK 0xc0 /* `eval {}` or `try {}` */
#define PERL_MAX_CONTEXT 128

/* Offsets of fields. runtimes/derive_layout.py prints them. */
struct perl_layout {
	__u16 release; /* 36 for 5.36 */
	__u16 interpreter_cop, interpreter_level, interpreter_jump;
	__u16 context_size, context_cop, context_return;
	__u16 context_code; /* the sub's depth before this call follows */
	__u16 hash_aux;	    /* in the body; 0 where it follows the array */
};

struct perl_config {
	/* With threads: the addresses of PL_curinterp and PL_thr_key, and PL_current_context. */
	__u64 first_interpreter, thread_key;
	struct tls_variable interpreter;
	/* Without: the addresses of PL_curcop, PL_curstackinfo and PL_top_env. */
	__u64 cop, level, jump;
	struct perl_layout layout;
};

/* A symbol's format: what it is the code of. */
enum perl_format {
	PERL_FORMAT_SUB,
	PERL_FORMAT_MAIN,
	PERL_FORMAT_EVAL,
};

_Static_assert(sizeof(struct perl_config) <= sizeof(__u64[RUNTIME_CONFIG_WORDS]), "too big");
