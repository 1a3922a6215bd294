#include "agent/commands/library_copy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/output.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "heap/library/library.h"

#define MAX_BYTES ((size_t)16 << 20)

int library_copy(const char *dir, struct error *err)
{
	AUTO(free) char *from = library_find();
	AUTO(free) char *to = xasprintf("%s/" LIBRARY_FILE, dir);
	AUTO(bytes) struct bytes content = {};
	AUTO(output) struct output output = {};

	if (!from)
		return error_msg(err, -ENOENT,
				 LIBRARY_FILE " is neither beside smolder nor in ../lib/smolder; "
					      "install it again");
	umask(022);
	if (file_read(AT_FDCWD, from, MAX_BYTES, &content, err) < 0 ||
	    output_init(&output, to, err) < 0)
		return error_code(err);
	return output_write(&output, &content, err);
}
