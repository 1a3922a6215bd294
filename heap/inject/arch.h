/*
 * What injection needs to know of a CPU: its registers, how the kernel resumes a system call, and
 * its signal frames. A borrowed call returns into such a frame and goes through rt_sigreturn, so
 * the kernel puts the thread back whether or not its tracer is still alive.
 *
 * Functions that return bool give false, with errno set, if ptrace or a write fails.
 */
#pragma once

#include "bpf/abi/shared.h"
#include "heap/inject/thread.h"

/* Fills in the offset of errno and the code that calls rt_sigreturn. False if either is unknown. */
bool inject_arch_find_libc(struct inject_process *process, const struct mapping *libc,
			   uint64_t errno_location);

/*
 * Fills in how a thread that has just stopped was found, and sees to it that the stop does not fail
 * its system call. @before is what it was seen in just before.
 */
bool inject_arch_examine(struct inject_thread *thread, const struct inject_syscall *before);
/* Why its registers forbid a call, in words that follow "the thread"; or NULL. */
const char *inject_arch_objection(const struct inject_thread *thread);
struct cursor inject_arch_cursor(const struct inject_thread *thread);
/* Points it back at the system call that it was found in, in place of one that it is entering. */
bool inject_arch_rewind(const struct inject_thread *thread);

/* Saves its vector registers, and pushes below *@sp the frame that puts it back as it was found. */
bool inject_arch_push_return(struct inject_thread *thread, uint64_t *sp);
/* Pushes below *@sp a frame that makes @call, which in turn returns into thread->frame. */
bool inject_arch_push_call(const struct inject_thread *thread, uint64_t *sp,
			   struct inject_call call, uint64_t blocked);
/* Points it at @call, which returns into thread->frame, in place of any system call. */
bool inject_arch_start_call(const struct inject_thread *thread, struct inject_call call);
/* Points it at the return into thread->frame. */
bool inject_arch_park(const struct inject_thread *thread);
/* Its stack pointer once a call has returned into thread->frame. */
uint64_t inject_arch_returned_sp(const struct inject_thread *thread);
bool inject_arch_restore_vectors(const struct inject_thread *thread);
