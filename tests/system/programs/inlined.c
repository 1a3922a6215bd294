/* inlined MS: burns CPU in main, holder, and first and second, which are inlined into holder. */
#include "workload.h"

#define INLINED static inline __attribute__((always_inline))

static FRAME void leaf(int ms)
{
	spin(ms);
}

INLINED void second(int ms)
{
	leaf(ms); /* in second */
}

INLINED void first(int ms)
{
	second(ms); /* in first */
}

static FRAME void holder(int ms)
{
	first(ms); /* in holder */
}

int main(int argc, char **argv)
{
	say_ready();
	holder(atoi(argv[1])); /* in main */
	return 0;
}
