/* For the native extensions of scripts. Its steps are short, as some callers ask for 2 ms. */
#pragma once

#include "workload.h"

__attribute__((visibility("default"), noinline)) void native_spin(long ms)
{
	FOR_CPU_MS(ms)
		for (volatile int i = 0; i < 20000; i++)
			;
}
