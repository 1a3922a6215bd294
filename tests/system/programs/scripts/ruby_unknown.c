/* Has the symbols by which Ruby is recognised, and the number of a release to come. */
#include <stdio.h>

const int ruby_api_version[] = { 9, 9, 0 };

__attribute__((noinline)) void rb_thread_current(void)
{
	for (volatile unsigned int i = 0;; i++)
		;
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	rb_thread_current();
	return 0;
}
