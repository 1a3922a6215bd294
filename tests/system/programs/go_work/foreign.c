// go:build cgo

/* The C half of the Go workload. */
void backInGo(void);

static volatile unsigned long sink;

__attribute__((noinline)) static void c_inner(void)
{
	for (int i = 0; i < 1000000; i++)
		sink++;
}

void c_outer(int call_back)
{
	if (call_back)
		backInGo();
	else
		c_inner();
	sink++;
}
