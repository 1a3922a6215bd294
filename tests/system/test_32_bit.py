"""32-bit x86 programs, whose stacks are copied and walked by their unwind tables."""
import signal

import pytest

import stacks
from harness import FOREVER_MS

OFTEN = "--frequency=999"
M32 = ("-m32", "-idirafter", "/usr/include/x86_64-linux-gnu")  # where <asm/*.h> are
CHAIN = ["main", "outer", "middle", "inner"]


@pytest.mark.parametrize("unwinder", ["auto", "perf"])
@pytest.mark.parametrize("flags", [("-pie",), ("-static",)], ids=" ".join)
def test_stacks_are_whole_and_named_without_frame_pointers(smolder, build, flags, unwinder):
    smolder.unwinder = unwinder
    profile = smolder.capture(OFTEN, "--", build("chain", *M32, "-g", *flags), 300).profile
    samples = stacks.running(profile, "inner") + stacks.running(profile, "spin")

    assert stacks.count(samples) > 200
    for sample in samples:
        frame = stacks.user_frames(sample)[-1]
        assert stacks.user_names(sample)[0] == "_start" and stacks.from_main(sample)[:4] == CHAIN
        assert frame.file.endswith(("chain.c", "workload.h")) and frame.line


def test_a_system_call_is_walked_through_the_32_bit_vdso(smolder, build):
    profile = smolder.capture(OFTEN, "--", build("in_kernel", *M32), 300).profile
    samples = [sample for sample in profile.samples if "vfs_read" in sample.names
               and sample.labels["comm"] == "in_kernel"
               and stacks.user_names(sample)[-1] == "__kernel_vsyscall"]

    assert stacks.count(samples) > 100
    assert {stacks.user_names(sample)[0] for sample in samples} == {"_start"}


def test_threads_reach_their_roots(smolder, build):
    capture = smolder.capture(OFTEN, "--", build("threads", *M32), 200, "red")
    samples = stacks.running(capture.profile, "worker")

    assert stacks.count(samples) > 100
    assert not any(stacks.TRUNCATED in sample.names for sample in samples)


def test_frame_pointers_serve_where_there_are_no_tables(smolder, build):
    program = build("chain", *M32, "-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables")
    samples = stacks.running(smolder.capture(OFTEN, "--", program, 200).profile, "inner")

    assert stacks.count(sample for sample in samples if stacks.from_main(sample) == CHAIN) > 150


def test_a_thread_that_waits(smolder, spawn, build):
    target = spawn(build("chain", *M32), FOREVER_MS).expect("ready")
    target.signal(signal.SIGSTOP)
    profile = smolder.capture("--duration=300ms", "--pid", target.pid, kinds=["offcpu"]).profile

    assert profile.total(within="main") == profile.total() > 0
