/* How a walker tells which interpreter state belongs to the current thread. */
#pragma once

#include "bpf/abi/tls.h"
#include "bpf/common/runtime.bpf.h"

/*
 * Whether @addr is on the current thread's stack, in a caller's frame. A thread's control block is
 * at the top of its stack, so it lies between that stack and any higher one.
 */
static __always_inline bool thread_stack_has(const struct scratch *s, __u64 addr)
{
	__u64 sp = s->runtime.stack.sp;

	return addr >= sp && thread_pointer(bpf_get_current_task_btf()) - sp > addr - sp;
}

/*
 * Sets s->runtime.word to the current thread's value of the variable at @at, or to 0. The C library
 * is not known, so a caller whose check of the value fails should try again with @is_musl.
 */
__noinline int thread_read_variable(struct scratch *s, __u64 at, __u32 model, __u32 offset,
				    bool is_musl)
{
	if (!s)
		return 0;

	__u64 self = thread_pointer(bpf_get_current_task_btf());

	if (model == TLS_INITIAL_EXEC || model == TLS_DESCRIPTOR)
		at = runtime_word(s, at + (model == TLS_DESCRIPTOR ? 8 : 0));
	if (model == TLS_DYNAMIC || (model == TLS_DESCRIPTOR && (__s64)at >= MAX_STATIC_TLS)) {
		/* An entry of the table is two words in glibc, and one in musl. */
		__u64 entry = runtime_word(s, at) << (is_musl ? 3 : 4);

		entry += runtime_word(s, self + (is_musl ? ARCH_MUSL_DTV_IN_TLS : ARCH_DTV_IN_TLS));
		self = runtime_word(s, entry);
		at = runtime_word(s, at + 8);
	}
	runtime_word(s, model == TLS_NONE ? 0 : self + at + offset);
	return 0;
}

static __always_inline __u64 thread_variable(struct scratch *s, const struct tls_variable *variable,
					     bool is_musl)
{
	thread_read_variable(s, variable->at, variable->model, variable->offset, is_musl);
	return s->runtime.word;
}
