#include "profile/import/foreign.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/compiler.h"

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define CONVERT "convert it: go tool pprof -proto PROGRAM FILE > x.pb.gz"
#define GO_REMEDY "fetch it without debug=, or " CONVERT
#define UNPACK "unpack it first, as only gzip is read"
#define EXPORT "export it as pprof or as folded stacks"

struct foreign {
	const char *start;
	size_t len; /* 0 if @start is a shell pattern for the first line */
	const char *name, *remedy;
};

/* The first that matches wins. */
static const struct foreign formats[] = {
	{ MAGIC("PERFILE2"), "perf's own data", "write: perf script | smolder report -" },
	{ MAGIC("\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"), "a CPU profile from gperftools", CONVERT },
	{ MAGIC("\0\0\0\0\3\0\0\0\0\0\0\0"), "a CPU profile from gperftools", CONVERT },
	{ MAGIC("FLR\0"), "a Java Flight Recorder file", "convert it: jfrconv -o collapsed" },
	{ MAGIC("JAVA PROFILE"), "a Java heap dump", "give a profile of allocations" },
	{ MAGIC("\177ELF"), "a program or a core dump",
	  "to profile a program, write: smolder --oneshot -- COMMAND" },
	{ MAGIC("\x28\xb5\x2f\xfd"), "compressed with zstd",
	  "unpack it first, or if it is heaptrack's data, give the output of heaptrack_print" },
	{ MAGIC("\xfd"
		"7zXZ"),
	  "compressed with xz", UNPACK },
	{ MAGIC("PK\3\4"), "a zip archive", UNPACK },
	{ "BZh[1-9]1AY&SY*", 0, "compressed with bzip2", UNPACK },
	{ "heap profile: *@*", 0, "a text heap profile from Go or gperftools", GO_REMEDY },
	{ "* profile: total [0-9]*", 0, "a text profile from Go", GO_REMEDY },
	{ "--- *:", 0, "a text profile from Go or gperftools", GO_REMEDY },
	{ "goroutine [0-9]* \\[*]:", 0, "a dump of Go's goroutines", "fetch it without debug=" },
	{ "go 1.* trace", 0, "an execution trace from Go",
	  "convert it: go tool trace -pprof=sched FILE > x.pb.gz" },
	{ "heap_v2/[0-9]*", 0, "a heap profile from jemalloc",
	  "convert it: jeprof --collapsed PROGRAM FILE" },
	{ "v [0-9]* [0-9]", 0, "heaptrack's own data", "give the output of heaptrack_print" },
	{ "# callgrind format", 0, "callgrind's output", "it has no whole stacks to read" },
	{ "{\"type\": *\"data\": *", 0, "bpftrace's JSON", "run bpftrace without -f json" },
	{ "{", 0, "JSON", EXPORT },
	{ "{\"*", 0, "JSON", EXPORT },
	{ "\\[{\"*", 0, "JSON", EXPORT },
	{ "<[!?][DdXx][OoMm][CcLl]*", 0, "a web page or a picture",
	  "give the profile that it was made from, or check the URL that you fetched" },
};

int foreign_refuse(const void *data, size_t len, struct error *err)
{
	const unsigned char *at = data, *end = at + len;
	char line[128];
	size_t count = 0;

	while (at < end && isspace(*at))
		at++;
	while (at < end && count < sizeof(line) - 1 && *at != '\r' && *at != '\n')
		line[count++] = (char)*at++;
	line[count] = '\0';
	for (const struct foreign *it = formats; it < formats + ARRAY_SIZE(formats); it++)
		if (it->len ? len >= it->len && memcmp(data, it->start, it->len) == 0 :
			      fnmatch(it->start, line, 0) == 0)
			return error_msg(err, -EINVAL, "it is %s; %s", it->name, it->remedy);
	return 0;
}
