/* Three allocators that always fail, and begin with the sorts of instruction that real ones do. */
#pragma once

#include <stddef.h>

#define FAKE_ALLOCATOR(name, code)                                                            \
	__asm__(".pushsection .text\n.balign 16\n.globl " #name "\n.hidden " #name "\n" #name \
		": .cfi_startproc\n" code "ret\n.cfi_endproc\n.popsection")

/* How far into each its probe goes. */
extern const size_t fake_allocator_site;

#pragma GCC visibility push(hidden)
void *fake_allocator_emulated(size_t size);
void *fake_allocator_stepped(size_t size);
void *fake_allocator_returning(size_t size);
#pragma GCC visibility pop
