"""The kernel refuses a program once its verifier has stepped through a million instructions."""
import re

LIMIT = 1_000_000
ALLOWED_SHARE = 0.05
SAMPLING_PROGRAMS = 3  # the clock's, the page faults' and the heap's


def assert_far_below_the_limit(fdinfo):
    counts = sorted(map(int, re.findall(r"^verified_insns:\s+(\d+)", fdinfo, re.M)))
    print("verified instructions:", counts)

    assert counts[-SAMPLING_PROGRAMS] > 1000
    assert counts[-1] < ALLOWED_SHARE * LIMIT


def test_programs_are_far_below_the_limit(smolder, cgroups):
    """The verifier skips what the settings rule out, so this asks for all that it can."""
    scope = [f"--cgroup={cgroups.new(2)}" for _ in range(16)]
    capture = smolder.capture(*scope, "--heap-snapshot=peak", "--", "sh", "-c",
                              "cat /proc/$PPID/fdinfo/*; true",
                              kinds=["cpu", "memory", "faults", "offcpu"])

    assert_far_below_the_limit(capture.stdout.decode())
