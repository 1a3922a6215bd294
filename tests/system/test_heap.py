"""Heap profiles of programs whose allocations are known to the byte."""
import re
import signal
import subprocess

import pytest

import stacks
from harness import need, wait_until
from heap_figures import EVERY_CALL, MIB, TYPES, UPROBES, capture, figures

CALLS = 200


@pytest.fixture(params=["uprobe", "preload"])
def source(request):
    return f"--heap-mode={request.param}"


def assert_exact_for_eight_threads(profile):
    """See programs/heap_threads.c."""
    expected = {}
    for n in range(8):
        calls, size = CALLS * (n + 1), 64 * (n + 1)
        expected[f"site_{n}"] = calls, calls * size, calls // 10, calls // 10 * size
    assert {site: figures(profile, site) for site in expected} == expected
    for sample in profile.samples:
        if expected.keys() & set(sample.names):
            assert sample.names[1] == "worker"


@pytest.mark.parametrize("cc, flags", [("gcc", ()), ("gcc", ("-static",)), ("musl-gcc", ()),
                                       ("musl-gcc", ("-static",))],
                         ids=["glibc", "glibc-static", "musl", "musl-static"])
@pytest.mark.parametrize("mode", ["uprobe", "auto"])
def test_eight_threads_are_exact(smolder, build, cc, flags, mode):
    result = capture(smolder, *EVERY_CALL, f"--heap-mode={mode}", "--",
                     build("heap_threads", *flags, cc=cc), CALLS)

    assert_exact_for_eight_threads(result.profile)
    assert result.profile.total("alloc_objects", within=stacks.TRUNCATED) == 0
    assert result.profile.sample_types == dict(zip(TYPES, ("count", "bytes") * 2))
    assert result.stats["heap_samples_taken"] == result.profile.total("alloc_objects")
    assert "no samples lost" in result.stderr


def test_attaching_by_pid_is_exact_and_leaves_others_and_the_target_alone(smolder, spawn, build):
    target, bystander = [spawn(build("heap_threads"), CALLS).expect("ready") for _ in range(2)]
    running = smolder.start_capture(*EVERY_CALL, "--pid", target.pid, kinds=["memory"],
                                    terminal=True).wait_until_recording()
    for process in (target, bystander):
        process.stdin.write(b"x")
    for process in (target, bystander):
        process.expect("done")
    running.process.signal(signal.SIGINT)
    profile = running.finish().profile

    assert_exact_for_eight_threads(profile)
    assert stacks.pids(profile) == {target.pid}
    target.stdin.close()
    assert target.wait().status == 0


def test_the_corners_of_the_interface(smolder, build, source):
    profile = capture(smolder, *EVERY_CALL, source, "--", build("heap_edges")).profile

    expected = {
        "before_main": (1, 11, 1, 11),
        "before_growing": (1, 100, 0, 0),
        "grows": (1, MIB, 1, MIB),
        "before_shrinking": (1, 5000, 0, 0),
        "shrinks_in_place": (1, 50, 1, 50),
        "before_failure": (1, 200, 1, 200),
        "fails": (0, 0, 0, 0),
        "before_realloc_to_zero": (1, 300, 0, 0),
        "reallocs_to_zero": (0, 0, 0, 0),
        "whole_pages": (1, 8192, 1, 8192),
        "over_four_gibibytes": (1, 2**32 + 5, 0, 0),
    }
    assert {function: figures(profile, function) for function in expected} == expected


def test_sampled_figures_estimate_the_true_ones(smolder, build, source):
    result = capture(smolder, "--heap-sample-bytes=32KiB", "--heap-overhead=off", source,
                     "--", build("heap_mix"), 64)
    profile, total = result.profile, 64 * MIB

    # Each function gets some 2,000 samples, so 12% is over five standard deviations.
    for function, size, kept in [("small_freed", 2048, 0), ("medium_kept", 16384, 1),
                                 ("large_freed", MIB, 0)]:
        expected = total / size, total, kept * total / size, kept * total
        assert figures(profile, function) == pytest.approx(expected, rel=0.12), function
    assert result.stats["heap_samples_taken"] < 5000
    assert (profile.period_type, profile.period) == (("space", "bytes"), 32768)


def test_a_small_table_of_live_blocks_thins_out_and_stays_unbiased(smolder, build):
    result = capture(smolder, *EVERY_CALL, "--heap-live-samples=4000", "--", build("heap_mix"), 256)

    # The last blocks to get in stand for some 80 each, so 25% is over five standard deviations.
    allocated, _, in_use, _ = figures(result.profile, "medium_kept")
    assert allocated == 16384 and in_use == pytest.approx(allocated, rel=0.25)
    assert result.stats["heap_live_samples"] < 4000 and result.stats["lost_heap_live"] == 0


def test_cpu_and_memory_at_once_give_a_file_each(smolder, build):
    result = smolder.capture("--frequency=4999", *EVERY_CALL, "--", build("heap_threads"), CALLS,
                             kinds=["cpu", "memory"], stdin=subprocess.DEVNULL)

    assert_exact_for_eight_threads(result.profiles["memory"])
    assert result.profiles["cpu"].total("samples", within="worker") > 0
    # The probes are BPF programs that loaded after the kernel's own symbols were laid down.
    assert any(frame.name.startswith("bpf_prog_") and frame.is_kernel
               for sample in result.profiles["cpu"].samples for frame in sample.frames)


def test_killing_the_profiler_does_not_harm_its_target(smolder, spawn, build):
    target = spawn(need("python3"), "-uc", "print('ready')\nwhile True: bytes(1000)")
    running = smolder.start_capture(*EVERY_CALL, "--pid", target.expect("ready").pid,
                                    kinds=["memory"], terminal=True)
    wait_until(lambda: re.search(r"[1-9]\d* samples", running.process.stderr), "samples")
    running.process.signal(signal.SIGKILL)
    running.process.wait()

    killed_at = target.cpu_seconds
    wait_until(lambda: target.status is not None or target.cpu_seconds > killed_at + 0.1,
               "the target to run on")
    assert target.status is None


def test_a_capture_of_several_windows_does_not_add_up_the_blocks_in_use(smolder, build):
    running = smolder.start_capture(*EVERY_CALL, "--", build("heap_threads"), CALLS,
                                    kinds=["memory"], terminal=True)
    running.process.stdin.write(b"x")
    running.process.expect("done")
    wait_until(lambda: re.search(r"smolder: (?!10 )\d\d s", running.process.stderr), "a window")
    running.process.stdin.close()
    result = running.finish()

    assert result.stats["windows"] > 1
    assert_exact_for_eight_threads(result.profile)


def test_no_leak_is_claimed_once_the_main_thread_has_left(smolder, build):
    result = capture(smolder, *EVERY_CALL, UPROBES, "--", build("orphaned"), 50)

    assert "inuse_space" not in result.profile.sample_types
    assert "in-use figures are left out" in result.stderr


def test_children_that_were_probed_late_are_reported(smolder):
    result = capture(smolder, *EVERY_CALL, UPROBES, "--", "sh", "-c",
                     "sleep 0.2; sleep 0.2; :")

    assert result.stats["heap_children_probed_late"] == 2
    assert "no samples lost" not in result.stderr
