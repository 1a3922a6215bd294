/* What the PHP walker is told of a process, and the parts of PHP's structures that never move. */
#pragma once

#include "bpf/abi/runtime.h"

/* The start of a zend_execute_data. */
struct php_frame {
	__u64 opline, pending_call, return_value;
	__u64 function;
	__u64 object;
	__u32 call_info, nr_args;
	__u64 previous;
};

#define PHP_CALL_TOP (1 << 17) /* called from C, so its return ends a run of execute_ex() */
#define PHP_CALL_GENERATOR (1 << 24)
#define PHP_MAX_GENERATOR 512 /* the size of a zend_generator */

/* A zend_string, up to its text. */
struct php_string {
	__u32 refs, type_info;
	__u64 hash; /* 0 until it is first needed */
	__u64 len;
};

#define PHP_TYPE_STRING 6

/* A zend_function starts with a byte that is one of these. */
#define PHP_TYPE_INTERNAL 1
#define PHP_TYPE_USER 2
#define PHP_TYPE_EVAL 4
#define PHP_FUNCTION_NAME 8
#define PHP_FUNCTION_SCOPE 16
#define PHP_FUNCTION_ARG_INFO 40
#define PHP_MAX_FUNCTION 256 /* how much of one can be read */

#define PHP_CLASS_NAME 8
#define PHP_OP_SIZE 32
#define PHP_OP_LINE 24

#define PHP_FIRST_WITH_FIBERS 801

/* Offsets of fields. runtimes/derive_layout.py prints them. */
struct php_layout {
	__u16 release; /* 802 for 8.2 */
	__u16 globals_frame, globals_bailout;
	__u16 function_nr_ops, function_ops;
	__u16 function_file; /* its first and last lines follow */
	__u16 generator_frame, generator_inner;
};

struct php_config {
	__u64 globals; /* the address of executor_globals */
	struct php_layout layout;
	struct compiled_code compiled;
};

/* A symbol's format: what it is the code of. */
enum php_code {
	PHP_CODE_FUNCTION,
	PHP_CODE_SCRIPT,
	PHP_CODE_INCLUDED,
	PHP_CODE_EVAL,
};

_Static_assert(sizeof(struct php_config) <= sizeof(__u64[RUNTIME_CONFIG_WORDS]), "too big");
