#include "heap/uprobe/fake_allocators.h"

#define LANDING "hint #34\n" /* bti c, as they are called through pointers */
#define FAIL "mov x0, #0\n"

const size_t fake_allocator_site = 4;

FAKE_ALLOCATOR(fake_allocator_emulated, LANDING "b .+4\n" FAIL);
FAKE_ALLOCATOR(fake_allocator_stepped, LANDING FAIL);
FAKE_ALLOCATOR(fake_allocator_returning, LANDING "b .+4\n" FAIL);
