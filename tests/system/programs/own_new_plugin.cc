/*
 * A plugin whose operator new puts a header before each block. Built with -DSECOND_FILE it is the
 * plugin's other source file, whose delete has to go through the PLT.
 */
#include <cstdlib>
#include <new>

struct thing {
	char bytes[100];
};

void drop(thing *old);

#ifdef SECOND_FILE
void drop(thing *old)
{
	delete old;
}
#else
static const size_t header = 16;
static thing *volatile kept;

__attribute__((always_inline)) void *operator new(size_t size)
{
	char *block = static_cast<char *>(malloc(size + header));

	if (!block)
		throw std::bad_alloc();
	return block + header;
}

void operator delete(void *block) noexcept
{
	if (block)
		free(static_cast<char *>(block) - header);
}

void operator delete(void *block, size_t) noexcept
{
	operator delete(block);
}

extern "C" void plugin_run(void)
{
	for (int i = 0; i < 10; i++) {
		kept = new thing;
		if (i)
			drop(kept);
	}
}
#endif
