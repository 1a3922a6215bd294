#include "heap/inject.h"

#include <errno.h>

int inject_run(const struct inject_request *request, struct error *err)
{
	if (!request->redirect)
		return 0;
	return error_msg(err, -ENOTSUP,
			 "the library cannot be injected on arm64; start the program with "
			 "LD_PRELOAD=libsmolder-heap.so, or use --heap-mode uprobe");
}
