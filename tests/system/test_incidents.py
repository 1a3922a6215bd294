"""Why did it die? Real crashes and OOM kills, under a daemon."""
import os
import re
import resource
import shutil
import signal
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

import harness
from harness import wait_until
from offline import answer, error, run, top

MIB = 1 << 20
LIBRARY = {"LD_PRELOAD": str(harness.BINARY.parent / "libsmolder-heap.so")}
PYTHON_DOOMED = """
import ctypes, sys, time
kept = []
def works():
    end = time.process_time() + 0.5
    while time.process_time() < end: pass
def faults(): ctypes.string_at(0)
def leaks():
    kept.append(b"x" * 262144)
print("ready", flush=True)
input()
works()
while sys.argv[1] == "leak":
    leaks()
    time.sleep(0.002)
faults()
"""


@pytest.fixture
def doomed(spawn, build, tmp_path):
    def start(language, how, wrap=lambda *argv: argv, **options):
        (tmp_path / "app.py").write_text(PYTHON_DOOMED)
        program = [build("doomed")] if language == "c" else [sys.executable, tmp_path / "app.py"]
        return spawn(*wrap(*program, how), cwd=tmp_path, **options).expect("ready")
    return start


def incidents(daemon):
    return answer("incidents", "--state-dir", daemon.state_dir)["incidents"]


def let_die(smolder, program, *flags):
    daemon = smolder.daemon("--frequency=99", "--pid", program.pid, *flags)
    daemon.wait_for_window(1)
    program.stdin.write(b"\n")
    program.wait()
    return daemon


@pytest.mark.parametrize("language, how, cause, function", [
    ("c", "segv", "SIGSEGV", "faults"), ("c", "abort", "SIGABRT", "gives_up"),
    ("python", "segv", "SIGSEGV", "faults")])
def test_a_crash_shows_the_function(smolder, doomed, language, how, cause, function):
    program = doomed(language, how)
    daemon = let_die(smolder, program, "--label=env=test", "--listen=127.0.0.1:0")
    daemon.process.expect("see smolder incidents 1")
    url = re.search(r"listening on (\S+)", daemon.process.stderr)[1]
    with urlopen(f"{url}/metrics") as reply:
        assert b"\nsmolder_incidents_crash_total 1\n" in reply.read()
    (incident,) = incidents(daemon.stop())

    assert program.status == -getattr(signal, cause)
    assert (incident["cause"], incident["function"]) == (cause, function)
    assert (incident["labels"]["pid"], incident["labels"]["env"]) == (str(program.pid), "test")
    assert "[truncated]" not in incident["stack"]
    assert f"{cause}, in {function}" in daemon.process.stderr
    assert re.search(rf"{cause} +{function}\n",
                     run("incidents", "--state-dir", daemon.state_dir).stdout.decode())


@pytest.mark.parametrize("language", ["c", "python"])
def test_an_oom_kill_shows_the_leak(smolder, doomed, cgroups, language, tmp_path):
    cgroup = cgroups.new_with_memory(96 * MIB)
    program = doomed(language, "leak", lambda *argv: cgroups.command(cgroup, *argv), env=LIBRARY)
    daemon = let_die(smolder, program).stop()
    (incident,) = incidents(daemon)

    assert program.status == -signal.SIGKILL and daemon.stats["incidents_oom"] == 1
    assert (incident["cause"], incident["function"]) == ("oom", "leaks")
    assert incident["function_bytes"] == pytest.approx(88 * MIB, rel=0.3)
    assert incident["resident_bytes"] == pytest.approx(96 * MIB, rel=0.15)
    assert any(frame.startswith(("fills", "leaks")) for frame in incident["stack"])

    # Its profiles outlast the store's own.
    shutil.rmtree(daemon.state_dir / "windows")
    assert top(daemon.state_dir / "incidents/1", "--type=inuse_space")["leaks"][1] > 60 * MIB
    run("incidents", 1, "--state-dir", daemon.state_dir, "-o", tmp_path / "ticket.html")
    page = (tmp_path / "ticket.html").read_text()
    assert "Largest holder of memory: leaks" in page and '"name":"inuse_space"' in page


def test_an_idle_victim_of_another_process_is_not_said_to_be_running(smolder, spawn, cgroups):
    cgroup = cgroups.new_with_memory(96 * MIB)
    victim, culprit = (
        spawn(*cgroups.command(cgroup, sys.executable, "-c", f"{first}; print('ready', flush=True);"
                               "input(); more = b'x' * (40 << 20)")).expect("ready")
        for first in ("kept = b'x' * (64 << 20)", "pass"))
    daemon = smolder.daemon("--profile=cpu", "--pid", victim.pid)
    daemon.wait_for_window(1)
    culprit.stdin.write(b"\n")

    assert victim.wait().status == -signal.SIGKILL
    assert [each["function"] for each in incidents(daemon.stop())] == [
        "[another process allocated]"]
    assert b"was running" not in run("incidents", "--state-dir", daemon.state_dir).stdout


def test_many_crash_loops_hide_no_other_death(smolder, spawn, build, tmp_path):
    for name in [*range(40), "rare"]:
        (tmp_path / f"p{name}").symlink_to(build("doomed"))
    script = """
        echo ready; read go; ulimit -c 0
        for round in $(seq 8); do for p in p[0-9]*; do echo | ./$p now; done; done
        echo | ./prare abort
    """
    shell = spawn("sh", "-c", script, cwd=tmp_path).expect("ready")
    daemon = smolder.daemon("--profile=cpu", "--interval=60s", "--pid", shell.pid)
    shell.stdin.write(b"\n")
    shell.wait()
    found = incidents(daemon.stop())

    assert sum(each["count"] for each in found) == daemon.stats["incidents_crash"] == 321
    assert [each["function"] for each in found if each["labels"]["comm"] == "prare"] == ["gives_up"]


def test_a_long_name_is_cut_and_not_lost(smolder, spawn):
    name = "x" + "é" * 300
    program = spawn(sys.executable, "-c", PYTHON_DOOMED.replace("faults", name), "segv")
    (incident,) = incidents(let_die(smolder, program.expect("ready")).stop())

    assert any(frame.startswith(name[:100]) for frame in incident["stack"])


def test_a_handled_fault_and_a_plain_kill_are_no_incidents(smolder, doomed):
    program = doomed("c", "recover")
    daemon = let_die(smolder, program).stop()

    assert program.status == -signal.SIGKILL
    assert incidents(daemon) == []
    assert "smolder incidents lists them" in error("incidents", 1, "--state-dir", daemon.state_dir)
    assert "incidents 3 -o x.html" in error("incidents", "-o", daemon.state_dir / "x.html")


def test_a_crash_out_of_scope_is_not_seen(smolder, doomed, burner):
    daemon = smolder.daemon("--pid", burner().pid)
    program = doomed("c", "segv")
    program.stdin.write(b"\n")

    assert program.wait().status == -signal.SIGSEGV
    assert incidents(daemon.stop()) == [] and daemon.stats["incidents_crash"] == 0


def test_a_crash_loop_is_one_incident_with_a_count(smolder, doomed):
    daemon = let_die(smolder, doomed("c", "loop")).stop()
    (incident,) = incidents(daemon)

    assert (incident["function"], incident["count"]) == ("faults", 200)
    assert daemon.stats["incidents_crash"] == 200 and daemon.stats["incidents_dropped"] == 0
    assert daemon.process.stderr.count("incident 1") < 20


def test_a_core_is_still_dumped(smolder, doomed, tmp_path):
    if not Path("/proc/sys/kernel/core_pattern").read_text().startswith("core"):
        pytest.skip("needs cores to go to the working directory")
    program = doomed("c", "segv")
    try:
        resource.prlimit(program.pid, resource.RLIMIT_CORE, (64 * MIB, 64 * MIB))
    except PermissionError:
        pytest.skip("needs CAP_SYS_RESOURCE, since sudo allows no cores")
    daemon = let_die(smolder, program).stop()

    assert os.waitid(os.P_PID, program.pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_DUMPED
    assert wait_until(lambda: list(tmp_path.glob("core*")), "the core") and incidents(daemon)
