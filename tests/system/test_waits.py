"""What each wait was on, and who ended it."""
import gzip
import os
import re
import sys

import pytest

from harness import FOREVER_MS, SECOND, need
from offline import answer, error, pprof, run
from pprof_file import RawProfile

OFFCPU = [("contentions", "count"), ("offcpu", "nanoseconds")]
PYTHON_WAITS = """
import os, queue, threading, time
def takes_lock(): lock.acquire()
def holds_lock():
    time.sleep(0.02)
    lock.release()
def awaits_work(): queue.Queue().get()
def contend():
    while True:
        takes_lock()
        holds_lock()
        time.sleep(0.001)
lock = threading.Lock()
for target in [awaits_work] * 8 + [contend] * 3:
    threading.Thread(target=target, daemon=True).start()
time.sleep(1.5)
os._exit(0)  # or Python would free the frames of the threads that still wait
"""


def rows(capture, view, *flags):
    return answer("report", capture.paths["offcpu"], *flags)[view]


def wakers_of(capture, name, wait_on):
    return [row for row in rows(capture, "wakers", "--wakers", "--idle")
            if (row["name"], row["wait_on"]) == (name, wait_on)]


def test_each_wait_has_its_class_and_its_waker(smolder, build):
    capture = smolder.capture("--", build("blocked"), "kinds", 600, kinds=["offcpu"])
    blocked = [row for row in rows(capture, "waits") if row["wait_on"] != "cpu"]
    longest = {row["name"]: (row["wait_on"], row["idle"]) for row in reversed(blocked)}

    assert longest["reads_pipe"] == ("pipe", False)
    assert longest["reads_socket"] == ("socket", False)
    assert longest["reaps"] == ("child", False)
    assert longest["naps"] == ("timer", False)
    assert longest["polls"] == ("poll", True)
    assert longest.get("syncs", ("disk", False)) == ("disk", False)  # tmpfs never waits
    assert capture.profile.total(within="reads_pipe", wait_on="pipe", wait_reason="sleep") > 0
    for name, wait_on in (("reads_pipe", "pipe"), ("reads_socket", "socket")):
        waker = wakers_of(capture, name, wait_on)[0]
        assert (waker["waker"], waker["waker_comm"]) == ("answers", "blocked")
        assert re.search(r";main;(wait_in_each_way;)?answers;", waker["waker_stack"])
    timer = wakers_of(capture, "naps", "timer")[0]
    assert timer["waker"] == "[timer]" and "waker_comm" not in timer
    assert timer["waker_stack"].startswith("hrtimer")


def test_a_lock_among_idle_threads_comes_first_with_its_holder(smolder, build):
    capture = smolder.capture("--", build("blocked"), "lock", 1500, kinds=["offcpu"])
    text = run("report", capture.paths["offcpu"]).stdout.decode()
    first = rows(capture, "wakers", "--wakers")[0]

    assert text.split("function\n")[1].split()[4:6] == ["lock", "takes_lock"]
    assert "Idle waiting is left out" in text and "poll   awaits_work" not in text
    assert "takes_lock" in capture.stderr and "poll   awaits_work" not in capture.stderr
    assert b"poll   awaits_work" in run("report", capture.paths["offcpu"], "--idle").stdout
    assert (first["name"], first["waker"]) == ("takes_lock", "holds_lock")
    assert first["total"] > 0.8 * capture.profile.total(within="takes_lock", wait_on="lock")


def test_python_threads_are_told_apart_too(smolder, tmp_path):
    (tmp_path / "app.py").write_text(PYTHON_WAITS)
    capture = smolder.capture("--", sys.executable, tmp_path / "app.py", kinds=["cpu", "offcpu"])
    first = rows(capture, "wakers", "--wakers")[0]

    assert (first["name"], first["wait_on"], first["waker"]) == ("takes_lock", "lock", "holds_lock")


@pytest.mark.parametrize("libc_has_dwarf", [False, True])
def test_the_gil_of_a_stripped_python_is_a_lock(libc_has_dwarf):
    stack = ["[python3.11+0xf92c0]@/usr/bin/python3.11", "pthread_cond_timedwait@/lib/libc.so.6",
             "futex_wait@[kernel]"]
    profile = RawProfile.FromString(gzip.decompress(pprof(OFFCPU, [(stack, [50, SECOND])])))
    if libc_has_dwarf:
        profile.function.add(id=9, name=len(profile.string_table))
        profile.string_table.append(b"__pthread_cond_wait_common")
        lines = profile.location[1].line
        lines.add(function_id=lines[0].function_id)
        lines[0].function_id = 9

    (wait,) = answer("report", input=profile.SerializeToString())["waits"]

    assert (wait["wait_on"], wait["idle"]) == ("lock", False)


@pytest.mark.parametrize("is_in_scope", [True, False])
def test_a_noisy_neighbour_is_named_only_in_scope(smolder, spawn, build, is_in_scope):
    def pinned(*argv):
        return spawn(need("taskset"), "-c", min(os.sched_getaffinity(0)), *argv).expect("ready")

    victim, hog = pinned(build("chain"), FOREVER_MS), pinned(build("inlined"), FOREVER_MS)
    ticker = pinned(build("blocked"), "lock", FOREVER_MS)  # often the last to run, but only briefly
    pids = [victim.pid, ticker.pid] + [hog.pid] * is_in_scope
    # The ticker's idle threads would leave the victim only a handful of 100 samples.
    capture = smolder.capture("--duration=1s", "--frequency=1999",
                              *(f"--pid={pid}" for pid in pids), kinds=["offcpu"])
    queued = {"pid": victim.pid, "wait_on": "cpu"}
    by_hog = capture.profile.total(**queued, waker_comm="inlined")
    by_outsiders = capture.profile.total(**queued, waker="[outside the capture]")

    assert (by_hog > 0) == is_in_scope
    assert (by_hog if is_in_scope else by_outsiders) > 5 * capture.profile.total(
        **queued, waker_comm="blocked")
    assert (by_hog if is_in_scope else by_outsiders) > SECOND // 10


def test_a_waker_outside_the_scope_leaves_no_trace(smolder, spawn, build):
    reader = spawn(build("blocked"), "read", 0).expect("ready")
    spawn("sh", "-c", "while sleep 0.02; do echo; done", stdout=reader.stdin)
    capture = smolder.capture("--duration=500ms", "--pid", reader.pid, kinds=["offcpu"])
    waits = [it for it in capture.profile.samples if it.labels["wait_on"] == "pipe"]

    assert wakers_of(capture, "reads_pipe", "pipe")[0]["waker"] == "[outside the capture]"
    assert not any(key.startswith("waker_") for sample in waits for key in sample.labels)


def test_the_daemon_names_services_and_keeps_wakers_off_the_server(smolder, spawn, build, server):
    program = spawn(build("blocked"), "lock", FOREVER_MS).expect("ready")
    daemon = smolder.daemon("--profile=offcpu", "--pid", program.pid, "--url", server.url)
    daemon.wait_for_window(3)
    daemon.stop()
    first = answer("report", "--wakers", "--state-dir", daemon.state_dir)["wakers"][0]

    assert (first["name"], first["waker"]) == ("takes_lock", "holds_lock")
    assert first["waker_service"] == "blocked"
    assert {push.labels["service_name"] for push in server.series("offcpu")} == {"blocked"}
    assert "lock" in {push.labels["wait_on"] for push in server.series("offcpu")}
    assert not any(key.startswith("waker")
                   for push in server.series("offcpu") for key in push.labels)


def test_older_profiles_are_classed_by_their_stacks(tmp_path):
    def wait(user, kernel, seconds, count=100):
        return (f"main;{user}@/usr/lib/libc.so.6;{kernel}@[kernel];[sleep]@",
                [count, seconds * SECOND], {"wait_reason": "sleep"})

    path = tmp_path / "old.pb.gz"
    path.write_bytes(pprof(OFFCPU, [
        wait("pool;pthread_cond_wait", "futex_wait", 600), wait("rust;syscall", "futex_wait", 5),
        wait("cron;sleep", "do_nanosleep", 60, count=1), wait("retry;usleep", "do_nanosleep", 4),
        wait("query;pqSocketPoll;poll", "do_sys_poll", 3), wait("loop;poll", "do_sys_poll", 40)]))
    report = answer("report", path)

    assert [(row["name"], row["wait_on"], row["idle"]) for row in report["waits"]] == [
        ("pool", "poll", True), ("cron", "timer", True), ("loop", "poll", True),
        ("rust", "lock", False), ("retry", "timer", False), ("pqSocketPoll", "socket", False)]
    assert report["total"] == 712 * SECOND and report["functions"][0]["name"] == "[sleep]"
    assert "left out: 11.67 min, or 98.3% of all waiting" in run("report", path).stdout.decode()
    assert b"pool" in run("report", path, "--format=folded").stdout
    assert b"pool" not in run("report", path, "--format=svg").stdout
    assert b"12.00 s" in run("diff", path, path).stdout
    assert b"11.87 min" in run("diff", path, path, "--idle").stdout


def test_wakers_need_waits(tmp_path):
    (tmp_path / "cpu.folded").write_text("main 1\n")

    assert "--profile offcpu" in error("report", tmp_path / "cpu.folded", "--wakers")
