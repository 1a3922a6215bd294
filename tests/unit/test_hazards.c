#include "capture/hazards.h"

#include "tests/unit/check.h"

static bool can_freeze(const char *release, const char *version, const char *signature)
{
	return hazard_can_freeze(&(struct kernel_names){ release, version, signature });
}

TEST(hazard_knows_the_upstream_kernels_that_can_freeze)
{
	CHECK(!can_freeze("5.18.19", "#1 SMP", ""));
	CHECK(can_freeze("5.19.0", "#1 SMP", ""));
	CHECK(can_freeze("6.1.35", "#1 SMP", ""));
	CHECK(!can_freeze("6.1.36", "#1 SMP", ""));
	CHECK(can_freeze("6.2.16-300.fc38.x86_64", "#1 SMP", ""));
	CHECK(!can_freeze("6.3.10", "#1 SMP", ""));
	CHECK(!can_freeze("7.3", "", ""));
}

TEST(hazard_goes_by_the_true_patch_level_of_debian_and_its_kin)
{
	CHECK(can_freeze("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)", ""));
	CHECK(!can_freeze("6.1.0-10-amd64", "#1 SMP Debian 6.1.38-2 (2023-07-27)", ""));
	CHECK(can_freeze("6.2.0-39-generic", "#40", "Ubuntu 6.2.0-39.40-generic 6.2.16\n"));
	CHECK(!can_freeze("6.3.0-7-generic", "#7", "Ubuntu 6.3.0-7.7-generic 6.3.13\n"));
	/* Raspberry Pi OS has an epoch ahead of the version. */
	CHECK(can_freeze("6.1.0-rpi1-rpi-v8", "#1 SMP PREEMPT Debian 1:6.1.21-1+rpt1", ""));
	CHECK(!can_freeze("6.1.0-rpi7-rpi-v8", "#1 SMP PREEMPT Debian 1:6.1.63-1+rpt1", ""));
	CHECK(!can_freeze("6.12.62+rpt-rpi-2712", "#1 SMP PREEMPT Debian 1:6.12.62-1+rpt1", ""));
}

TEST(hazard_goes_by_the_build_of_red_hats_kernels)
{
	CHECK(!can_freeze("5.14.0-284.30.1.el9_2.x86_64", "#1 SMP", ""));
	CHECK(can_freeze("5.14.0-362.8.1.el9_3.x86_64", "#1 SMP", ""));
	CHECK(!can_freeze("5.14.0-427.13.1.el9_4.x86_64", "#1 SMP", ""));
	CHECK(!can_freeze("5.14.0-611.el9.aarch64", "#1 SMP", ""));
	CHECK(!can_freeze("6.12.0-55.9.1.el10_0.x86_64", "#1 SMP", ""));
}
