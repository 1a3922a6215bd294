/*
 * huge_text MS same|changed: moves its hot code onto memory that huge pages can back, and burns CPU
 * in main, outer, inner. With "changed", the copy has one byte that the file does not.
 */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

#define HUGE (2UL << 20)
#define HOT FRAME __attribute__((section("hot")))

HOT __attribute__((aligned(HUGE))) void inner(int ms)
{
	spin(ms);
}

HOT void outer(int ms)
{
	inner(ms);
}

__asm__(".pushsection hot,\"ax\"\n.subsection 1\n.skip 0x200000,0xcc\n.popsection");

int main(int argc, char **argv)
{
	char *text = (char *)((uintptr_t)inner & -HUGE);
	char *copy = mmap(NULL, HUGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(copy, text, HUGE);
	copy[HUGE - 1] += strcmp(argv[2], "changed") == 0;
	if (mremap(copy, HUGE, HUGE, MREMAP_MAYMOVE | MREMAP_FIXED, text) != text ||
	    mprotect(text, HUGE, PROT_READ | PROT_EXEC) < 0)
		return 1;
	say_ready();
	outer(atoi(argv[1]));
	return 0;
}
