/* C++ allocations of known sizes, by each operator and, with no argument, a new that throws. */
#include <cstdint>
#include <cstdio>
#include <new>

#define FRAME extern "C" __attribute__((noipa))

struct Plain {
	char bytes[96];
};

struct alignas(128) Aligned {
	char bytes[256];
};

static volatile size_t too_much = SIZE_MAX / 4;
static int handler_calls;

FRAME Plain *plain()
{
	return new Plain;
}

FRAME char *array()
{
	return new char[500];
}

FRAME Plain *no_throw()
{
	return new (std::nothrow) Plain;
}

FRAME Aligned *aligned()
{
	return new Aligned;
}

FRAME bool throws()
{
	try {
		operator delete(operator new(too_much));
	} catch (const std::bad_alloc &) {
		return true;
	}
	return false;
}

int main(int argc, char **argv)
{
	for (int i = 0; i < 100; i++) {
		Plain *first = plain(), *second = no_throw();
		char *third = array();
		Aligned *fourth = aligned();

		std::set_new_handler([] {
			handler_calls++;
			std::set_new_handler(nullptr);
		});
		if ((argc == 1 && !throws()) || reinterpret_cast<uintptr_t>(fourth) % 128)
			return 1;
		if (i % 10 == 0)
			continue;
		delete first;
		delete second;
		delete[] third;
		delete fourth;
	}
	return argc == 1 && handler_calls != 100;
}
