/* The text of /proc/PID/maps, in which a process chooses the paths. */
#include "base/alloc.h"
#include "process/procfs.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup((const char *)data, size);
	struct procfs_snapshot snapshot = {};

	procfs_parse_maps(&snapshot, text);
	procfs_snapshot_fini(&snapshot);
}

void fuzz_seeds(void)
{
	fuzz_seed_text("00400000-00401000 r-xp 00001000 fe:01 1234   /usr/bin/a b (deleted)\n"
		       "7f0000000000-7f0000001000 rwxp 00000000 00:00 0 \n"
		       "7f0000001000-7f0000002000 r-xs 00000000 00:01 7   /memfd:jit (deleted)\n"
		       "7ffc00000000-7ffc00002000 r-xp 00000000 00:00 0   [vdso]\n"
		       "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0   [vsyscall]\n");
}
