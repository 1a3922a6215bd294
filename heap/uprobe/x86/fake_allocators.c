#include "heap/uprobe/fake_allocators.h"

#define FAIL "xor %eax, %eax\n"
#define PUSH "push %rbx\n.cfi_adjust_cfa_offset 8\n"
#define POP "pop %rbx\n.cfi_adjust_cfa_offset -8\n"

const size_t fake_allocator_site = 0;

FAKE_ALLOCATOR(fake_allocator_emulated, PUSH FAIL POP);
FAKE_ALLOCATOR(fake_allocator_stepped, "test %rdi, %rdi\n" FAIL);
FAKE_ALLOCATOR(fake_allocator_returning, PUSH FAIL POP);
