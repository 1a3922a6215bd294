"""The kernel's verifier limits a program's instructions, its stack and the depth of its calls."""
import re

import bpf_margins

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


def test_the_stack_and_the_depth_of_calls_leave_room_for_another_walker():
    """A walker is called from walk_next. HotSpot's, the largest, takes 128 bytes in three calls."""
    chains = bpf_margins.all_chains()
    walks = [chain for chain in chains if "walk_user_stack" in dict(chain)]
    dispatches = [chain[:list(dict(chain)).index("walk_next") + 1]
                  for chain in chains if "walk_next" in dict(chain)]

    def stack_of(chain):
        return sum(dict(chain).values())

    assert any("hotspot_step" in dict(chain) for chain in walks)
    assert max(map(stack_of, chains)) <= bpf_margins.STACK_LIMIT
    assert max(map(len, chains)) < bpf_margins.DEPTH_LIMIT
    assert max(map(stack_of, walks)) <= bpf_margins.STACK_LIMIT - 64
    assert max(map(stack_of, dispatches)) <= bpf_margins.STACK_LIMIT - 224
    assert max(map(len, dispatches)) <= bpf_margins.DEPTH_LIMIT - 4
