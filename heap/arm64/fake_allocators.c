#include "heap/fake_allocators.h"

/* They are called through pointers. Where branch targets are checked, a probe's brk is a valid one.
 */
#define FAIL "mov x0, #0\n"

FAKE_ALLOCATOR(fake_allocator_emulated, "b .+4\n" FAIL);
FAKE_ALLOCATOR(fake_allocator_stepped, "hint #34\n" FAIL);
FAKE_ALLOCATOR(fake_allocator_returning, "b .+4\n" FAIL);
