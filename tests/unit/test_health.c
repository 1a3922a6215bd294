#include "base/health.h"
#include "tests/unit/check.h"

TEST(health_fails_until_every_broken_part_has_recovered)
{
	static struct health disk = { "the disk" }, helper = { "the helper" };
	char why[128];

	health_recover(&disk);
	CHECK(health_check(why, sizeof(why)));
	health_fail(&disk, "gone");
	health_fail(&helper, "killed by signal %d", 9);
	health_fail(&disk, "still\ngone");
	CHECK(!health_check(why, sizeof(why)));
	CHECK_STR(why, "the disk is broken: still\\x0agone");
	health_recover(&disk);
	CHECK(!health_check(why, sizeof(why)));
	CHECK_STR(why, "the helper is broken: killed by signal 9");
	health_recover(&helper);
	CHECK(health_check(why, sizeof(why)));
}
