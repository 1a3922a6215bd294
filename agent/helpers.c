#include "agent/helpers.h"

#include "objfile/helper/index_helper.h"
#include "runtimes/runtime.h"
#include "symbolizer/demangle/demangle_child.h"

void helpers_run_if_asked(char **argv)
{
	index_helper_run_if_asked(argv, runtime_describe);
	demangle_child_run_if_asked(argv);
}
