/* Has the symbols of CPython 3.MINOR, and nothing that could be read. */
#include <stdio.h>

#ifndef MINOR
#define MINOR 40
#endif

/* NOLINTBEGIN(bugprone-reserved-identifier) */
const unsigned long Py_Version = 0x030000f0 | MINOR << 16;
char PyCode_Type[8];
struct {
	char cookie[8];
	unsigned long version, free_threaded, offsets[128];
} _PyRuntime = { { 'x', 'd', 'e', 'b', 'u', 'g', 'p', 'y' } };

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void)
{
	for (volatile long i = 0; i >= 0; i++)
		;
}
/* NOLINTEND(bugprone-reserved-identifier) */

int main(void)
{
	puts("ready");
	fflush(stdout);
	_PyEval_EvalFrameDefault();
}
