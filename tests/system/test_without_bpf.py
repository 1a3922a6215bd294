"""perf's own copies of stacks, which old kernels get. test_scope.py covers what they sample."""
import os
import signal

import pytest

import stacks
from harness import need, wait_until
from test_real_programs import CXX, PERL, SQL, assert_whole

PERF = ("--unwinder=perf", "--frequency=999")
PER_THREAD = """
import ctypes, sys, threading, time
def burn(name):
    ctypes.CDLL(None).prctl(15, name)
    while time.thread_time() < 0.2:
        pass
print("ready", flush=True)
sys.stdin.readline()
for name in b"first", b"second":
    thread = threading.Thread(target=burn, args=[name])
    thread.start()
    thread.join()
import subprocess
subprocess.run([sys.argv[1], "100"])
"""


def without(smolder, spawn, capabilities, *args):
    """Runs a capture as root, less some capabilities. Returns its stderr and its folded stacks."""
    run = spawn(need("setpriv"), "--bounding-set", ",".join(f"-{name}" for name in capabilities),
                smolder.binary, "--config=", "--cache-dir", smolder.cache_dir, "--oneshot",
                "--format=folded", "-o", "-", *args).wait()
    return run.status, run.stderr, run.stdout.decode()


@pytest.mark.parametrize("tool, args, known_frame", [
    ("sqlite3", [":memory:", SQL], "sqlite3_step"),
    ("perl", ["-e", PERL], "perl_run"),
    ("g++", ["-O2", "-c", "count.cc"], "main"),
], ids=["sqlite3", "perl", "g++"])
def test_real_programs_have_whole_stacks_with_a_cold_cache(smolder, tool, args, known_frame):
    (smolder.directory / "count.cc").write_text(CXX)
    smolder.forget_indexes()
    capture = smolder.capture(*PERF, "--", need(tool), *args)

    assert_whole(capture.profile)
    assert stacks.share(capture.profile, lambda sample: known_frame in sample.names) > 0.5
    assert capture.stats["bpf_walked_ns"] == capture.stats["bpf_copied_ns"] == 0
    assert "smolder" not in {sample.labels["comm"] for sample in capture.profile.samples}


def test_processes_shorter_than_the_period_get_their_share(smolder, build):
    profile = smolder.capture("--unwinder=perf", "--frequency=49", "--", "sh", "-c",
                              'for i in $(seq 50); do "$0" 10; done', build("chain")).profile

    assert 0.3e9 < profile.total("cpu", comm="chain") < 0.9e9


def test_kernel_frames_have_the_names_that_the_kernel_gives_them(smolder):
    def hottest(*args):
        profile = smolder.capture(*args, "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k",
                                  "count=1000").profile
        calls = stacks.tally(profile.samples, lambda sample: tuple(
            [frame.name for frame in sample.frames if frame.is_kernel][-4:]))
        return calls.most_common(1)[0][0]

    assert hottest(*PERF) == hottest("--frequency=999") != ()


@pytest.mark.timed
def test_a_pid_alone_covers_later_threads_once_each(smolder, spawn, build):
    target = spawn(need("python3"), "-c", PER_THREAD, build("chain")).expect("ready")
    running = smolder.start_capture(*PERF, "--no-children", "--pid", target.pid, "--pid",
                                    target.pid, terminal=True)
    running.wait_until_recording()
    target.stdin.write(b"\n")
    profile = running.finish().profile

    assert stacks.pids(profile) == {target.pid}
    for name in ("first", "second"):
        assert 150 < profile.total("samples", comm="python3", thread_name=name) < 300


@pytest.mark.timed
def test_a_process_that_is_chosen_twice_counts_once(smolder, spawn, build, cgroups):
    outer = cgroups.new(2)
    inner = cgroups.new(2, outer)
    running = smolder.start_capture(*PERF, "--cgroup", outer, "--cgroup", inner, terminal=True)
    running.wait_until_recording()
    spawn(*cgroups.command(inner, build("chain"), 300)).wait()
    running.process.signal(signal.SIGINT)

    assert 230 < running.finish().profile.total("samples", within="outer") < 450


@pytest.mark.timed
def test_samples_lost_while_the_agent_is_stopped_are_counted(smolder, burner):
    target = burner()
    os.sched_setaffinity(target.pid, [min(os.sched_getaffinity(0))])
    running = smolder.start_capture(*PERF, "--pid", target.pid, terminal=True)
    running.wait_until_recording()
    running.process.signal(signal.SIGSTOP)
    from_s = target.cpu_seconds
    wait_until(lambda: target.cpu_seconds > from_s + 0.4, "an overflow")
    spent_s = target.cpu_seconds - from_s
    # No later sample comes to tell of the loss.
    target.signal(signal.SIGKILL)
    target.wait()
    running.process.signal(signal.SIGCONT)
    stats = running.finish().stats

    assert stats["lost_ring_full"] > 0
    assert stats["cpu_samples_taken"] > 0.9 * 999 * spent_s


def test_the_daemon(smolder, burner):
    target = burner()
    daemon = smolder.daemon("--unwinder=perf", "--frequency=199", "--pid", target.pid)
    daemon.wait_for_window(2)
    profile = daemon.stop().windows[1].profiles["cpu"]

    assert stacks.pids(profile) == {target.pid}
    assert stacks.share(profile, lambda sample: "outer" in sample.names) > 0.95
    assert daemon.stats["cpu_samples_whole"] >= 0.99 * daemon.stats["cpu_samples_taken"]


def test_page_faults(smolder):
    capture = smolder.capture("--unwinder=perf", "--fault-period=64", "--", need("python3"), "-c",
                              "b'x' * (16 << 20)", kinds=["faults"])

    assert capture.profile.total("faults", within="_PyEval_EvalFrameDefault") > 0
    assert capture.stats["fault_samples_whole"] > 0.9 * capture.stats["fault_samples"]


def test_a_heap_profile_says_what_it_leaves_out(smolder, build):
    capture = smolder.capture("--unwinder=perf", "--", build("chain"), 1, kinds=["memory"])

    assert capture.stderr.count("covers Go's heaps and not malloc") == 1
    assert "LD_PRELOAD" not in capture.stderr


@pytest.mark.parametrize("capabilities, said", [
    (["bpf", "sys_admin"], "CAP_BPF is missing"),
    (["sys_ptrace"], "without CAP_SYS_PTRACE"),
    (["dac_read_search", "dac_override"], "without CAP_DAC_READ_SEARCH"),
    (["checkpoint_restore", "sys_admin"], "without CAP_CHECKPOINT_RESTORE"),
], ids=lambda value: value[0] if isinstance(value, list) else "")
def test_a_missing_capability_is_named_in_one_line(smolder, spawn, build, capabilities, said):
    status, stderr, folded = without(smolder, spawn, capabilities, "--", build("chain"), 100)

    if status:  # as on Debian's kernels
        assert "perf_event_paranoid asks for CAP_SYS_ADMIN" in stderr.splitlines()[-1]
    else:
        assert "main;outer;middle;inner" in folded
    assert stderr.count(said) == 1
