#include "capture/host.h"

#include "tests/unit/check.h"

TEST(host_version_is_the_upstream_one_on_every_distribution)
{
	CHECK_EQ(host_parse_version("6.12.9-200.fc41.x86_64", "#1 SMP", ""),
		 HOST_VERSION(6, 12, 9));
	CHECK_EQ(host_parse_version("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)", ""),
		 HOST_VERSION(6, 1, 27));
	CHECK_EQ(host_parse_version("6.2.0-39-generic", "#40",
				    "Ubuntu 6.2.0-39.40-generic 6.2.16\n"),
		 HOST_VERSION(6, 2, 16));
	CHECK_EQ(host_parse_version("7.3", "", ""), HOST_VERSION(7, 3, 0));
}

TEST(host_knows_the_kernels_that_can_freeze)
{
	CHECK(!host_can_freeze(HOST_VERSION(5, 18, 19)));
	CHECK(host_can_freeze(HOST_VERSION(5, 19, 0)));
	CHECK(host_can_freeze(HOST_VERSION(6, 1, 35)));
	CHECK(!host_can_freeze(HOST_VERSION(6, 1, 36)));
	CHECK(host_can_freeze(HOST_VERSION(6, 2, 16)));
	CHECK(!host_can_freeze(HOST_VERSION(6, 3, 10)));
}
