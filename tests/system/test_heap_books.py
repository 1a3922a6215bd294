"""Each heap profile is checked against the growth of its process, and kept apart from others."""
import re

import pytest

from harness import HERE, need, wait_until
from heap_figures import (LIBRARY, MIB, attach, capture, figures, finish, growth_stacks, metrics,
                          profile_work, tell)

PRELOAD = {"LD_PRELOAD": str(LIBRARY)}


def test_a_large_heap_does_not_thin_out_its_neighbour(smolder, spawn, build):
    large, small = [spawn(build("holder"), env=PRELOAD).expect("ready") for _ in range(2)]
    running = attach(smolder, large, "--pid", small.pid, "--heap-sample-bytes=1",
                     "--heap-live-samples=16000")
    tell(large, "hold 40000 10000")
    tell(small, "leak 1000 100")
    result = finish(running)

    assert figures(result.profile, "leak") == (1000, 100_000, 1000, 100_000)
    assert figures(result.profile, "hold")[3] == pytest.approx(4e8, rel=0.1)
    assert result.stats["heap_live_thinned"] > 0 == result.stats["lost_heap_live"]


@pytest.mark.parametrize("env", [{}, PRELOAD], ids=["uprobe", "preload"])
def test_growth_by_mmap_is_named_and_given_its_stacks(smolder, spawn, build, env):
    mapper, leaker = [spawn(build("holder"), env=env).expect("ready") for _ in range(2)]
    running = attach(smolder, mapper, "--pid", leaker.pid)
    tell(mapper, f"map 100 {MIB}")
    tell(leaker, f"leak 25 {4 * MIB}")
    result = finish(running)
    growth = growth_stacks(result)

    assert f"holder (pid {mapper.pid}) grew by 100." in result.stderr
    assert {sample.labels["pid"] for sample in growth.samples} == {mapper.pid}
    assert growth.total("faults", leaf="map") * 4096 == pytest.approx(100 * MIB, rel=0.1)
    assert result.stats["heap_targets_unexplained"] == 1
    assert result.stats["heap_unexplained_bytes"] == pytest.approx(100 * MIB, rel=0.1)


def test_a_command_that_only_maps_is_not_told_to_sample_more(smolder, build):
    result = capture(smolder, "--", "sh", "-c", f'(echo map 100 {MIB}; sleep 1) | "$0"',
                     build("holder"))

    assert "holder (pid" in result.stderr and "--heap-sample-bytes" not in result.stderr
    assert growth_stacks(result).total("faults", leaf="map") * 4096 == pytest.approx(
        100 * MIB, rel=0.1)


def test_memory_that_was_freed_and_is_still_resident_is_explained(smolder, spawn, build):
    target = spawn(build("holder"), env=PRELOAD).expect("ready")
    running = attach(smolder, target)
    for line in "hold 50000 2000", "leak 1 2000", "drop":
        tell(target, line)
    result = finish(running)

    assert result.stats["heap_targets_unexplained"] == 0 and not growth_stacks(result)


def test_a_running_python_is_told_how_to_see_its_small_objects(smolder, spawn):
    target = spawn(need("python3"), HERE / "programs/small_objects.py")
    result = profile_work(smolder, target, "--heap-overhead=off")

    assert "for Python's small objects, run: smolder" in result.stderr
    assert growth_stacks(result).total("faults", within="work") * 4096 > 30 * MIB


def test_the_daemon_names_the_process_in_a_metric(smolder, spawn, build):
    target = spawn(build("holder")).expect("ready")
    daemon = smolder.daemon("--profile=memory", "--pid", target.pid, "--listen=0")
    daemon.wait_for_window(1)
    tell(target, f"map 100 {MIB}")
    series = f'smolder_heap_unexplained_process_bytes{{program="holder",pid="{target.pid}"}} 10'
    wait_until(lambda: series in metrics(daemon), "the metric")
    windows = daemon.stop().windows

    assert daemon.process.stderr.count(f"holder (pid {target.pid}) grew by") == 1
    assert sum(window.profiles["faults"].total("faults", leaf="map") for window in windows
               if "faults" in window.profiles) * 4096 == pytest.approx(100 * MIB, rel=0.2)


@pytest.mark.parametrize("line, verdict", [("map", "warn"), ("leak", "ok")])
def test_doctor_balances_the_books_of_a_process_that_grows(smolder, spawn, build, line, verdict):
    target = spawn(build("holder")).expect("ready")
    doctor = spawn(smolder.binary, "doctor", "--config=", "--cache-dir", smolder.cache_dir,
                   "--state-dir", smolder.state_dir, "--pid", target.pid)
    while doctor.status is None:
        tell(target, f"{line} 1 100000")
    report = doctor.wait().stdout.decode()

    assert re.search(f"^{verdict}\\w* +growth ", report, re.M | re.I), report
    assert (f"holder (pid {target.pid}) grew by" in report) == (line == "map")
    assert ("first touched in map\n" in report) == (line == "map"), report
