#include "agent/oneshot/loader_calls.h"

/* There are none. The thread pointer is set with no call, and set_tid_address comes next. */
bool loader_calls_include(uint64_t call, uint64_t first_arg)
{
	return false;
}
