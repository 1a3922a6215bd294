// After a byte of input, makes 100 objects of 1,000 bytes, deletes 90, and fails to make one more.
// With an argument, it only pretends to fail.
#include <new>

#include "workload.h"

struct Thing {
	char bytes[1000];
};

static Thing *volatile things[100];

extern "C" FRAME void make_things()
{
	for (auto &thing : things)
		thing = new Thing;
	for (int i = 0; i < 90; i++)
		delete things[i];
}

int main(int argc, char **argv)
{
	say_ready();
	wait_for_input();
	make_things();
	try {
		if (argc > 1)
			throw std::bad_alloc();
		things[0] = static_cast<Thing *>(operator new(size_t(1) << 60));
	} catch (const std::bad_alloc &) {
		if (write(STDOUT_FILENO, "done\n", 5) != 5)
			return 1;
	}
	wait_for_input();
}
