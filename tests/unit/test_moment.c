#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "config/moment.h"
#include "tests/unit/check.h"

static struct error err;

TEST(moment_reads_times_as_people_write_them)
{
	const uint64_t noon = 1900000800 - 6 * 3600; /* 2030-03-17 12:00 UTC, and 14:00 here */
	const struct {
		const char *text;
		int64_t offset_s;
	} cases[] = {
		{ "now", 0 },
		{ "10m", -600 },
		{ "1h30m ago", -5400 },
		{ "-90s", -90 },
		{ "now-1h", -3600 },
		{ "13:59", -60 },
		{ " 3:00:30", -11 * 3600 + 30 },
		{ "14:01", 60 - 86400 },
		{ "2030-03-17", -14 * 3600 },
		{ "2030-03-17 14:00:05", 5 },
		{ "2030-03-17T12:00:00Z", 0 },
		{ "2030-03-17T07:00:00.000-05:00", 0 },
		{ "11:00 UTC", -3600 },
		{ "@1899979201", 1 },
	};
	static const char *const refused[] = {
		"", "10", "25:00", "2030-02-30", "03/04/2030", "soon"
	};
	uint64_t unix_ns = 0;

	setenv("TZ", "EET-2", true);
	tzset();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CHECK_EQ(moment_parse(cases[i].text, noon * NS_PER_SEC, &unix_ns, &err), 0);
		CHECK_EQ(unix_ns / NS_PER_SEC - noon, cases[i].offset_s);
	}
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		CHECK_EQ(moment_parse(refused[i], noon * NS_PER_SEC, &unix_ns, &err), -EINVAL);
}
