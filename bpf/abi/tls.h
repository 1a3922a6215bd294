/* Where a thread-local variable is, as far as its file tells. */
#pragma once

#include <linux/types.h>

/* How a file reaches the variable, and so what `at` is. */
enum tls_model {
	TLS_NONE,
	TLS_LOCAL_EXEC,	  /* the offset from the thread pointer */
	TLS_INITIAL_EXEC, /* the address of that offset */
	TLS_DESCRIPTOR,	  /* the address of a function and its argument */
	TLS_DYNAMIC,	  /* the address of a module's number and an offset in its block */
};

struct tls_variable {
	__u64 at;
	__u32 model;
	__u32 offset; /* to add, where `at` leads only to the start of the file's block */
};

/* No thread's static TLS is further than this from its thread pointer, and no heap is so near 0. */
#define MAX_STATIC_TLS (1LL << 22)

/* The same variable, for a file that is loaded @bias bytes further on. */
static inline struct tls_variable tls_moved(struct tls_variable variable, __u64 bias)
{
	if (variable.model != TLS_LOCAL_EXEC)
		variable.at += bias;
	return variable;
}
