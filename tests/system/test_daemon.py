"""The daemon: its windows, its store and what it pushes."""
import signal
import stat
import sys
import time

import pytest

import stacks
import window_file
from harness import FOREVER_MS, SECOND, check_accounts, period_ns, stolen_ns

FAST = "--frequency=499"


def span(timed):
    return timed.time_nanos, timed.time_nanos + timed.duration_nanos


def assert_consecutive_and_aligned(windows):
    """A starved daemon may close two intervals as one, but always on a boundary."""
    for earlier, later in zip(windows, windows[1:]):
        assert span(earlier)[1] == later.time_nanos
        assert later.time_nanos % SECOND == 0


@pytest.mark.timed
def test_windows_are_consecutive_aligned_stored_and_pushed(smolder, burner, server):
    target = burner()
    daemon = smolder.daemon(FAST, "--pid", target.pid, "--url", server.url, "--label=env=test")
    server.wait_for(lambda: len(server.series()) >= 3)
    time.sleep(0.4)
    before_stop = time.time_ns()
    windows = daemon.stop().windows

    assert not server.refused
    assert_consecutive_and_aligned(windows)
    assert SECOND in {window.duration_nanos for window in windows}
    assert before_stop <= span(windows[-1])[1] <= time.time_ns()
    assert all(window.labels == {"env": "test"} and not window.unsent for window in windows)
    stored = [window.profiles["cpu"] for window in windows]
    assert [span(profile) for profile in stored] == [span(window) for window in windows]
    assert set().union(*map(stacks.pids, stored)) == {target.pid}
    check_accounts(daemon.stats, stored)

    pushes = server.series()
    assert ({span(push.profile): push.profile.total("samples") for push in pushes}
            == {span(profile): profile.total("samples") for profile in stored if profile.samples})
    assert {(push.labels["service_name"], push.labels["env"]) for push in pushes} == {
        ("chain", "test")}


@pytest.mark.timed
def test_no_time_is_lost_or_counted_twice_between_windows(smolder, spawn, build, cgroups):
    cgroup = cgroups.new(2)
    daemon = smolder.daemon("--frequency=1999", "--cgroup", cgroup)
    stolen_before = stolen_ns()
    cpu_ns = int(spawn(*cgroups.command(cgroup, build("shares"), 2500)).wait().stdout)
    profiles = [window.profiles["cpu"] for window in daemon.stop().windows]

    assert len(profiles) >= 3
    total = sum(profile.total("cpu") for profile in profiles)
    assert 0.95 * cpu_ns <= total <= 1.05 * cpu_ns + stolen_ns() - stolen_before
    check_accounts(daemon.stats, profiles)


def test_the_defaults_are_19_hz_and_no_server(smolder, burner):
    daemon = smolder.daemon("--pid", burner().pid)
    daemon.wait_for_window(1)

    for window in daemon.stop().windows:
        assert window.profiles["cpu"].period == period_ns(19) and not window.unsent


def test_each_service_is_one_series(smolder, burner, spawn, build, server):
    targets = [burner(), burner(), spawn(build("threads"), FOREVER_MS, "a", "b")]
    daemon = smolder.daemon(FAST, "--url", server.url, *(f"--pid={each.pid}" for each in targets))
    daemon.wait_for_window(2)
    stored = [window.profiles["cpu"] for window in daemon.stop().windows]

    assert not server.refused
    assert len({frozenset(push.labels.items()) for push in server.accepted}) == 2
    for service in ("chain", "threads"):
        pushed = sum(push.profile.total("samples") for push in server.series(service_name=service))
        assert pushed == sum(profile.total("samples", comm=service) for profile in stored) > 0


def test_a_label_replaces_the_service_name_and_sigterm_sends_the_partial_window(smolder, burner,
                                                                                server):
    target = burner()
    daemon = smolder.daemon(FAST, "--interval=30m", "--pid", target.pid, "--url", server.url,
                            "--label=service_name=shop")
    target.await_cpu(0.3)
    daemon.stop()

    assert {push.labels["service_name"] for push in server.accepted} == {"shop"}
    assert sum(push.profile.total("samples", within="outer") for push in server.accepted) > 100


@pytest.mark.timed
def test_a_hung_server_delays_nothing_and_a_restart_sends_what_it_missed(smolder, burner, server):
    args = FAST, "--pid", burner().pid, "--url", server.url
    server.hang()
    daemon = smolder.daemon(*args)
    daemon.wait_for_window(3)
    missed = [window for window in daemon.stop().windows if window.profiles["cpu"].samples]

    assert server.requests and not server.accepted
    assert_consecutive_and_aligned(daemon.windows)
    assert len(missed) >= 2 and all(window.unsent for window in missed)

    server.recover()
    daemon = smolder.daemon(*args)
    server.wait_for(lambda: set(map(span, missed)) <= {span(p.profile) for p in server.accepted})
    assert not any(window.unsent for window in daemon.stop().windows) and not server.refused


def test_a_failing_server_gets_every_window_in_the_end(smolder, burner, server):
    server.fail(503, times=2)
    daemon = smolder.daemon(FAST, "--pid", burner().pid, "--url", server.url)
    server.wait_for(lambda: len(server.accepted) >= 2)
    windows = daemon.stop().windows

    assert ([span(push.profile) for push in server.series()]
            == [span(window) for window in windows if window.profiles["cpu"].samples])
    assert daemon.stats["upload_retries"] >= 2 and "503" in daemon.process.stderr


def test_the_store_is_private_whatever_the_umask_and_whole_after_a_kill(smolder, burner):
    target = burner()
    daemon = smolder.daemon(FAST, "--pid", target.pid, umask=0)
    daemon.wait_for_window(1)
    daemon.process.signal(signal.SIGKILL)
    daemon.process.wait()

    for path in [daemon.state_dir, *daemon.state_dir.rglob("*")]:
        assert not path.stat().st_mode & (stat.S_IRWXO | stat.S_IWGRP), path
    kept = [window.path for window in window_file.read_all(daemon.state_dir)]
    later = [window.path for window in smolder.daemon("--pid", target.pid).stop().windows]
    assert kept and later[:len(kept)] == kept and len(later) > len(kept)


@pytest.mark.parametrize("limit", ["--store-size=8KiB", "--store-age=1s"])
@pytest.mark.timed
def test_the_oldest_windows_go_at_a_limit(smolder, burner, limit):
    daemon = smolder.daemon(limit, "--pid", burner().pid)
    daemon.wait_for_window(3)
    numbers = [int(window.path.name.split("-")[0]) for window in daemon.stop().windows]

    newest = daemon.stats["windows_stored"]
    assert newest >= 4 and numbers in ([newest - 1, newest], [newest - 2, newest - 1, newest])
    assert len(numbers) == 2 or "age" in limit


def test_oneshot_runs_beside_a_daemon_and_a_second_daemon_does_not(smolder, burner):
    target = burner()
    daemon = smolder.daemon(FAST, "--pid", target.pid)
    profile = smolder.capture(FAST, "--duration=500ms", "--pid", target.pid).profile
    second = smolder.run("--pid", target.pid)
    windows = daemon.stop().windows

    assert profile.total("samples", within="outer") > 20
    assert sum(window.profiles["cpu"].total("samples", within="outer") for window in windows) > 20
    assert second.status == 1 and "--state-dir" in second.stderr
    assert len(second.stderr.splitlines()) == 1


def test_allocations_are_in_one_window_and_blocks_in_use_in_every_later_one(smolder, spawn, build,
                                                                            server):
    target = spawn(build("heap_threads"), 100).expect("ready")
    daemon = smolder.daemon("--profile=memory", "--heap-sample-bytes=1", "--pid", target.pid,
                            "--url", server.url)
    daemon.wait_for_window(1)
    target.stdin.write(b"x")
    target.expect("done")
    daemon.wait_for_window(len(daemon.window_paths()) + 2)
    daemon.stop()

    profiles = [push.profile for push in server.series("memory", "heap_threads")]
    assert not server.refused
    assert sum(profile.total("alloc_space", within="site_0") for profile in profiles) == 6400
    assert [profile.total("inuse_space", within="site_0") for profile in profiles[-2:]] == [640] * 2


MAP_CODE_ON_DEMAND = """
import mmap, os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
for line in sys.stdin:
    for _ in range(2500):
        mmap.mmap(-1, 1, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC).close()
    print("mapped", line, flush=True)
"""


def test_a_buffer_of_process_events_grows_once_it_has_overflowed(smolder, spawn):
    mapper, storms = spawn(sys.executable, "-c", MAP_CODE_ON_DEMAND), 3
    daemon = smolder.daemon("--pid", mapper.pid)
    for storm in range(1, storms + 1):
        daemon.process.signal(signal.SIGSTOP)
        mapper.stdin.write(b"%d\n" % storm)
        mapper.expect(f"mapped {storm}")
        stored = len(daemon.window_paths())
        daemon.process.signal(signal.SIGCONT)
        daemon.wait_for_window(stored + 1)
    assert 0 < daemon.stop().stats["lost_process_events"] < storms
