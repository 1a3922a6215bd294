/* Functions under the names that C++, Rust and Swift give theirs, and one that is a trap. */
#define NAMED(function, name, body)                   \
	void function(void) __asm__(name);            \
	__attribute__((noinline)) void function(void) \
	{                                             \
		body;                                 \
	}

static volatile unsigned long turns;

NAMED(cxx, "_ZN5store5CacheIiE6lookupEPKc", while (++turns % 100000000))
NAMED(rust, "_ZN3app4scan17h0123456789abcdefE", cxx())
NAMED(swift, "$s3App5StoreC4loadyyF", rust())
/* It binds 2^59 lifetimes in a part of the name that is never printed. */
NAMED(trap, "_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1c", swift())
NAMED(generic, "main.(*List[...]).Push", trap())

int main(void)
{
	generic();
	return 0;
}
