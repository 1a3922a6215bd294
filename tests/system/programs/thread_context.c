/*
 * Publishes a thread context as OTEP 4947 lays it out. With -DLIBRARY it is the library alone, and
 * with -DHOST a program that works a little, and then loads the library named by its argument.
 */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef HOST
struct record {
	uint8_t trace_id[16], span_id[8];
	uint8_t valid, trace_flags;
	uint16_t attrs_data_size;
};

__thread char neighbour[40] __attribute__((aligned(32))) = { 1 };
__thread struct record *volatile otel_thread_ctx_v1;

#define BURNER(name)                                             \
	__attribute__((noinline, no_icf)) static void name(void) \
	{                                                        \
		for (volatile int i = 0; i < 500000; i++)        \
			;                                        \
	}
BURNER(in_first)
BURNER(in_second)
BURNER(in_invalid)
BURNER(in_none)

static void attach(struct record *record, uint8_t id, uint8_t valid)
{
	memset(record->trace_id, id + 1, sizeof(record->trace_id));
	memset(record->span_id, id, sizeof(record->span_id));
	record->valid = valid;
	atomic_signal_fence(memory_order_seq_cst);
	otel_thread_ctx_v1 = record;
}

void serve(void)
{
	struct record records[3] = {};

	while (clock() < CLOCKS_PER_SEC / 1000 * atol(getenv("WORK_MS"))) {
		attach(&records[0], 0x10, 1);
		in_first();
		attach(&records[1], 0x20, 1);
		in_second();
		attach(&records[2], 0x30, 0);
		in_invalid();
		otel_thread_ctx_v1 = NULL;
		in_none();
	}
}
#endif

#ifndef LIBRARY
int main(int argc, char **argv)
{
#ifdef HOST
	while (clock() < CLOCKS_PER_SEC / 1000 * atol(getenv("WORK_MS")) / 8)
		;

	void (*serve)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "serve");
#endif
	serve();
	return 0;
}
#endif
