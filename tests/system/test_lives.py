"""What reports make of when processes lived: rates for each version, and heaps that emptied."""
import shutil
import time

import pytest

from harness import SECOND, clean_environment, wait_until
from heap_figures import LIBRARY, MIB
from offline import START, add_window, answer, error, run, top, write_window


def replica(version, pid):
    return {"comm": "shop", "pid": pid, "v": version}


def work(version, pid, samples):
    return "main;serve", [samples, samples * SECOND // 100], replica(version, pid)


def life(version, pid, seconds, samples=0):
    return [], [seconds * SECOND, samples], replica(version, pid)


def test_a_version_is_measured_over_the_time_that_it_lived_even_in_one_merged_window(tmp_path):
    """20% of a core for 39 s, and then 34% for 14 s. The master is idle."""
    write_window(tmp_path, 1, START, 600, cpu=[work("1", 1, 780), work("2", 2, 476)], lives={
        "cpu": [life("1", 1, 39, 780), life("2", 2, 14, 476), life("2", 3, 14)]})
    found = answer("diff", "v=1", "v=2", tmp_path, "--normalize", "--fail-above=60%", status=1)

    assert (found["before"]["process_seconds"], found["after"]["process_seconds"]) == (39, 14)
    assert found["functions"][0]["self_change"] == pytest.approx(0.14 * 14 * SECOND)


@pytest.mark.parametrize("has_lives", [True, False])
def test_a_canary_is_compared_with_one_replica_of_the_rest(tmp_path, has_lives):
    fleet = [("1", 1, 200), ("1", 2, 200), ("1", 3, 200), ("2", 4, 340)]
    for number in (1, 2, 3):
        add_window(tmp_path, number, cpu=[work(*each) for each in fleet], lives={
            "cpu": [life(v, pid, 10, count) for v, pid, count in fleet]} if has_lives else {})

    assert answer("diff", "v=1", "v=2", tmp_path, "--normalize", "--fail-above=60%",
                  status=1)["scale"] == pytest.approx(1 / 3)


def test_a_window_is_never_compared_with_itself(tmp_path):
    for number, samples in enumerate((100, 150, 200)):
        write_window(tmp_path, number + 1, START + 600 * number, 600, cpu=[work("1", 1, samples)])

    def ranges(*offsets):
        return "{}..{} {}..{}".format(*(START + offset for offset in offsets)).split()

    for offsets in ((610, 700, 700, 800), (0, 700, 800, 900), (610, 800, 700, 900)):
        assert "18:10:00 to 2030-03-17 18:20:00 with itself" in error("diff", *ranges(*offsets),
                                                                      tmp_path)
    found = answer("diff", *ranges(0, 900, 900, 1800), tmp_path, "--type=samples")
    assert (found["before"]["total"], found["after"]["total"]) == (100, 200)


def test_the_daemon_records_lifetimes_and_merging_keeps_them(smolder, spawn, build, cgroups):
    cgroup, elapsed = cgroups.new(2), {}
    flags = "--cgroup", cgroup, "--frequency=199"
    daemon = smolder.daemon(*flags, "--interval=60s")
    for name, count in (("old", 2), ("new", 1)):
        program = shutil.copy(build("chain"), smolder.directory / name)
        start = time.monotonic()
        for process in [spawn(*cgroups.command(cgroup, program, 300)) for _ in range(count)]:
            process.wait()
        elapsed[name] = count * (time.monotonic() - start)
    time.sleep(0.5)
    daemon.stop()
    found = answer("diff", "comm=old", "comm=new", smolder.state_dir, "--normalize")

    assert 0.6 <= found["before"]["process_seconds"] <= elapsed["old"]
    assert 0.3 <= found["after"]["process_seconds"] <= elapsed["new"]

    shutil.rmtree(smolder.state_dir)
    start = int(time.time()) - 2000
    for number in range(1, 101):
        version, seconds = ("1", 9) if number <= 30 else ("2", 4)
        add_window(smolder.state_dir, number, None, start,
                   cpu=[work(version, 1, 100)], lives={"cpu": [life(version, 1, seconds, 100)]})
    daemon = smolder.daemon(*flags, "--store-size=440K")
    daemon.wait_for_window(102)
    assert len(daemon.stop().windows) < 95
    found = answer("diff", "v=1", "v=2", smolder.state_dir)
    assert (found["before"]["process_seconds"], found["after"]["process_seconds"]) == (270, 280)


def test_a_heap_that_was_freed_shows_nothing_and_one_that_died_shows_its_last(smolder, spawn, build,
                                                                              cgroups):
    cgroup = cgroups.new(2)
    frees, dies = (spawn(*cgroups.command(cgroup, "env", f"LD_PRELOAD={LIBRARY}", shutil.copy(
        build("holder"), smolder.directory / name)), env=clean_environment()).expect("ready")
        for name in ("frees", "dies"))
    daemon = smolder.daemon("--cgroup", cgroup)

    def in_use():
        found = answer("report", smolder.state_dir, "--type=inuse_space", "--by=comm")
        return {row["value"]: row["total"] // MIB for row in found["labels"] if row["total"] >= MIB}

    def pass_windows(count):
        daemon.wait_for_window(len(daemon.window_paths()) + count)

    pass_windows(2)
    for process in (frees, dies):
        process.stdin.write(b"hold 4 %d\n" % (16 * MIB))
        process.expect("ok 1")
    pass_windows(2)
    assert in_use() == {"frees": 64, "dies": 64}
    frees.stdin.write(b"drop\n")
    dies.stdin.close()
    wait_until(lambda: in_use() == {"dies": 64}, "the empty snapshot")
    pass_windows(2)
    assert in_use() == {"dies": 64}


def test_an_empty_snapshot_outdates_the_last_and_ends_growth(tmp_path):
    for number in (1, 2, 3, 4):
        labels = replica("1", 1) | {"thread_name": "filler"}
        heap = [("main;fill", [1, 1, 1, number * MIB], labels)] * (number < 4)
        add_window(tmp_path, number, memory=heap, lives={"memory": [life("1", 1, 10)]})

    assert top(tmp_path, "--type=inuse_space") == {}
    assert top(tmp_path, "--type=inuse_space", "--until", START + 30)["fill"][0] == 3 * MIB
    for flags in ([], ["--focus=fill"]):
        assert answer("report", tmp_path, "--growth", *flags)["growth"] == []
    for match in ("comm=shop", "thread_name=filler"):
        assert b"none" in run("report", tmp_path, "--type=inuse_space", "--match", match).stdout
