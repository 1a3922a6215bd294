/* Putting the library in front of the allocator of a process that did not start with it. */
#pragma once

#pragma GCC visibility push(hidden)

/* What stood in a symbol table where @addr, one of our functions, stands now. Otherwise @addr. */
void *redirect_original(void *addr);

#pragma GCC visibility pop
