"""Time off the CPU, against what the program itself measured."""
import mmap
import re
from urllib.request import urlopen

import pytest

import pprof_file
from harness import FOREVER_MS, SECOND, is_in_state, wait_until
from stacks import TRUNCATED, from_main

MS = SECOND // 1000


def measured(capture):
    """Nanoseconds off the CPU in sleeps(), chatters() and competes()."""
    return [int(word) for word in capture.stdout.split()[-3:]]


@pytest.fixture
def sleeper(spawn, build):
    process = spawn(build("waiter"), "sleep", FOREVER_MS).expect("ready")
    wait_until(lambda: is_in_state(process, "S"), "it to sleep")
    return process


@pytest.mark.timed
def test_sleep_lock_and_work_each_get_their_time(smolder, build):
    capture = smolder.capture("--frequency=999", "--", build("waiter"), "mix", 1000,
                              kinds=["cpu", "offcpu"])
    waits = capture.profiles["offcpu"]

    assert waits.sample_types == {"contentions": "count", "offcpu": "nanoseconds"}
    assert waits.total(within="sleeps", wait_reason="sleep") == pytest.approx(300 * MS, rel=0.1)
    assert waits.total(within="waits_for_lock", leaf="[sleep]") == pytest.approx(200 * MS, rel=0.1)
    assert capture.profiles["cpu"].total(within="computes") == pytest.approx(500 * MS, rel=0.1)
    assert waits.total(within="computes", wait_reason="sleep") == 0
    longest = max((sample for sample in waits.samples if "waits_for_lock" in sample.names),
                  key=lambda sample: sample.values["offcpu"])
    assert from_main(longest)[:2] == ["main", "waits_for_lock"]
    assert any(frame.is_kernel and "futex" in frame.name for frame in longest.frames)


@pytest.mark.timed
def test_many_short_waits_are_sampled_without_bias(smolder, build):
    capture = smolder.capture("--frequency=1999", "--", build("waiter"), "chatter", 1500,
                              kinds=["offcpu"])
    slept, chatted, _ = measured(capture)

    assert capture.profile.total(within="chatters") == pytest.approx(chatted, rel=0.3)
    assert capture.profile.total(within="sleeps") == pytest.approx(slept, rel=0.3)
    assert capture.stats["offcpu_samples_taken"] < capture.profile.total("contentions") / 10


@pytest.mark.timed
def test_waiting_for_a_cpu_is_not_sleep(smolder, build):
    capture = smolder.capture("--frequency=999", "--", build("waiter"), "compete", 500,
                              kinds=["offcpu"])
    queued = capture.profile.total(within="competes", wait_reason="runqueue")

    assert queued == pytest.approx(measured(capture)[2], rel=0.2)


@pytest.mark.timed
def test_throttling_is_told_apart(smolder, build, cgroups):
    command = cgroups.command(cgroups.new_throttled(0.1), build("waiter"), "compete", 1500)
    capture = smolder.capture("--frequency=999", "--", *command, kinds=["offcpu"])
    total = capture.profile.total(within="competes")

    assert total == pytest.approx(measured(capture)[2], rel=0.1)
    assert capture.profile.total(within="competes", wait_reason="throttled") > total / 2


@pytest.mark.timed
def test_a_thread_that_never_wakes_is_in_every_window(smolder, sleeper):
    daemon = smolder.daemon("--profile=offcpu", "--listen=127.0.0.1:0", "--pid", sleeper.pid)
    url = re.search(r"listening on (\S+)", daemon.process.expect("listening on").stderr)[1]
    with urlopen(f"{url}/debug/pprof/offcpu?seconds=1") as reply:
        assert pprof_file.parse(reply.read()).total(within="sleeps") > 0
    daemon.wait_for_window(3)

    for window in daemon.stop().windows[1:3]:
        (sample,) = window.profiles["offcpu"].samples
        assert from_main(sample)[:2] == ["main", "sleeps"] and TRUNCATED not in sample.names
        assert sample.values["offcpu"] == pytest.approx(window.duration_nanos, rel=0.2)


def test_only_the_chosen_cgroup_is_reported(smolder, spawn, build, cgroups, sleeper):
    cgroup = cgroups.new(2)
    chosen = spawn(*cgroups.command(cgroup, build("waiter"), "sleep", FOREVER_MS)).expect("ready")
    chosen.pause()
    profile = smolder.capture("--duration=100ms", "--cgroup", cgroup, kinds=["offcpu"]).profile

    assert {(sample.labels["pid"], sample.labels["wait_reason"])
            for sample in profile.samples} == {(chosen.pid, "stopped")}


def has_been_read(process):
    page = int(re.search(r"hole at (\w+)", process.stdout.decode())[1], 16) // mmap.PAGESIZE
    with open(f"/proc/{process.pid}/pagemap", "rb", buffering=0) as pages:
        pages.seek(8 * page)
        return pages.read(8)[7] >= 0x80


def test_the_stack_of_an_excluded_process_is_not_read(smolder, spawn, build, cgroups):
    cgroup = cgroups.new(2)
    command = cgroups.command(cgroup, build("waiter"), "hole", FOREVER_MS)
    wanted, excluded = (spawn(*command).expect("hole at") for _ in range(2))
    profile = smolder.capture("--duration=100ms", "--cgroup", cgroup,
                              f"--exclude=pid={excluded.pid}", kinds=["offcpu"]).profile

    assert {sample.labels["pid"] for sample in profile.samples} == {wanted.pid}
    assert profile.total(within="sleeps_below_a_hole") > 0
    assert has_been_read(wanted) and not has_been_read(excluded)


def test_it_is_refused_without_bpf(smolder):
    run = smolder.run("--oneshot", "--profile=offcpu", "--unwinder=perf", "--", "true")

    assert run.status != 0
    assert run.stderr.splitlines() == [
        "smolder: error: --profile offcpu needs BPF; leave it out, or drop --unwinder perf"]
