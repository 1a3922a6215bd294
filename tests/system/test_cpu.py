"""CPU profiles: how much is counted, and what is written with it."""
import re
import signal
import time

import pytest

import stacks
from harness import FOREVER_MS, SECOND, period_ns, stolen_ns


@pytest.mark.timed
def test_shares_and_total_match_the_cpu_time(smolder, build):
    program, stolen_before = build("shares"), stolen_ns()
    capture = smolder.capture("--frequency=1999", "--", program, 3000)

    total, cpu_ns = capture.profile.total("cpu"), int(capture.stdout)
    assert 0.95 * cpu_ns <= total <= 1.05 * cpu_ns + stolen_ns() - stolen_before
    for function, percent in {"sixty": 60, "thirty": 30, "ten": 10}.items():
        found = 100 * capture.profile.total("cpu", within=function) / total
        assert found == pytest.approx(percent, abs=3)


def test_time_duration_and_period_are_true(smolder, burner):
    target = burner()
    before = time.time_ns()
    profile = smolder.capture("--pid", target.pid, "--duration=700ms").profile
    after = time.time_ns()

    assert before < profile.time_nanos < profile.time_nanos + profile.duration_nanos < after
    assert profile.duration_nanos >= 0.7 * SECOND
    assert profile.sample_types == {"samples": "count", "cpu": "nanoseconds"}
    assert (profile.period_type, profile.period) == (("cpu", "nanoseconds"), period_ns(99))
    assert profile.total("cpu") == profile.total("samples") * profile.period > 0
    assert profile.total("cpu") <= 1.2 * profile.duration_nanos


def test_a_sleeping_process_has_no_samples(smolder, spawn):
    target = spawn("sh", "-c", "echo ready; read line").expect("ready")
    capture = smolder.capture("--frequency=999", "--duration=500ms", "--pid", target.pid)

    assert capture.profile.samples == []
    assert "the target was idle" in capture.stderr


def test_samples_are_labelled_with_their_process_and_thread(smolder, build):
    capture = smolder.capture("--frequency=999", "--", build("threads"), 200, "red", "green")

    assert stacks.pids(capture.profile) == {int(capture.stdout)}
    for name in ("red", "green"):
        found = capture.profile.total("samples", within="worker", comm="threads", thread_name=name)
        assert found == pytest.approx(200, rel=0.4)
    assert all(sample.labels.keys() == {"pid", "comm", "thread_name"}
               for sample in capture.profile.samples)


def test_any_bytes_in_a_thread_name_give_valid_text(smolder, build):
    names = [b"bad\xff\xfe", ("x" + "\N{EURO SIGN}" * 5).encode(), b"\x1b[2J\n;", b""]
    profile = smolder.capture("--frequency=999", "--", build("threads"), 60, *names).profile

    found = {sample.labels.get("thread_name", "") for sample in stacks.running(profile, "worker")}
    assert len(found) == len(names)
    for start in ("bad", "x" + "\N{EURO SIGN}" * 4):
        assert any(name.startswith(start) for name in found)


def test_no_kernel_address_is_in_any_output(smolder, build):
    capture = smolder.capture("--frequency=999", "--log-level=debug", "--", build("in_kernel"), 200)

    frames = [frame for sample in capture.profile.samples for frame in sample.frames
              if frame.is_kernel]
    assert frames and {frame.address for frame in frames} == {0}
    assert {(frame.mapping.start, frame.mapping.limit) for frame in frames} == {(0, 0)}
    assert not re.search("ffff[0-9a-f]{12}", "\n".join([*capture.profile.strings, capture.stderr]))


def test_deep_stacks_leave_room_in_the_ring_for_shallow_ones(smolder, spawn, build):
    deep = spawn(build("deep"), 4000, FOREVER_MS)
    shallow = spawn(build("chain"), FOREVER_MS).expect("ready")
    shallow.pause()
    running = smolder.start_capture("--frequency=999", "--unwinder=copy", "--pid", deep.pid,
                                    "--pid", shallow.pid, terminal=True).wait_until_recording()
    running.process.pause()
    deep.await_cpu(0.5)
    shallow.signal(signal.SIGCONT)
    shallow.await_cpu(0.2)
    shallow.pause()
    capture = running.resume_and_finish()

    assert capture.stats["cpu_samples_truncated_no_room"] > 0
    assert capture.profile.total("samples", pid=shallow.pid, within="main") > 20


def test_samples_that_do_not_fit_are_counted_as_lost(smolder, spawn, build):
    target = spawn(build("deep"), 500, FOREVER_MS)
    running = smolder.start_capture("--frequency=9999", "--unwinder=copy", "--pid", target.pid,
                                    terminal=True).wait_until_recording()
    running.process.pause()
    target.await_cpu(1.5)
    capture = running.resume_and_finish()  # which checks that taken = delivered + lost

    harmed = capture.stats["lost_ring_full"] + capture.stats["cpu_samples_truncated_no_room"]
    assert harmed > 0
    assert "ring buffer" in capture.stderr
    # While it is stopped, the host's other processes may overflow the event buffers too.
    losses = capture.stats["lost_ring_full"] + capture.stats["lost_process_events"]
    assert ("no samples lost" in capture.stderr) == (losses == 0)
