"""Generated code, named from inside a container that ends with its process."""
import os
import subprocess
from pathlib import Path

import pytest

import stacks
from harness import HERE, need, wait_until

SCRIPT = """
function hotInner(n) { let x = 0; for (let i = 0; i < n; i++) x = (x * 31 + i) | 0; return x; }
const start = process.cpuUsage();
while (process.cpuUsage(start).user < 500000) hotInner(1e6);
"""


def contained(program, *args):
    """With its own pids and its own /tmp, which may hide the program's path."""
    return [need("unshare"), "--mount", "--pid", "--fork", "sh", "-c",
            'exec 9<"$0" && mount -t tmpfs none /tmp && cd /tmp && exec /proc/self/fd/9 "$@"',
            program, *args]


def callers(profile, function):
    return {tuple(stacks.from_main(sample)[:-1]) for sample in stacks.running(profile, function)}


@pytest.mark.parametrize("memory", ["anon", "memfd"])
@pytest.mark.parametrize("kind, names", [("map", ("[anon]", "[anon]")),
                                         ("dump", ("first", "second"))])
def test_a_reused_address_never_takes_the_wrong_name(smolder, build, kind, names, memory):
    """A perf map does not say when, so within one window it cannot tell the two apart."""
    profile = smolder.capture("--frequency=499", "--",
                              *contained(build("generator"), kind, memory)).profile
    unnamed = profile.samples and next(
        (name for sample in profile.samples for name in sample.names if "memfd:" in name), "[anon]")

    for function, name in zip(("early", "late"), names):
        assert callers(profile, function) == {("main", unnamed if name == "[anon]" else name)}


@pytest.mark.parametrize("fault", ["stale", "foreign", "link"])
def test_a_map_that_is_not_the_processs_own_is_ignored(smolder, build, fault):
    profile = smolder.capture("--frequency=499", "--",
                              *contained(build("generator"), "unchanged-map", "anon",
                                         fault)).profile

    assert callers(profile, "late") == {("main", "[anon]")}


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(smolder, flag):
    profile = smolder.capture("--frequency=499", "--",
                              *contained(need("node"), flag, "-e", SCRIPT)).profile

    assert stacks.share(profile, lambda sample: "hotInner" in "".join(sample.names)) > 0.3


def test_java(smolder, tmp_path):
    subprocess.run([need("javac"), "-d", tmp_path, HERE / "programs/Hot.java"], check=True)
    profile = smolder.capture(
        "--frequency=499", "--lines-wait=1ms", "--", need("java"), "-XX:+PreserveFramePointer",
        "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:-Inline", "-cp", tmp_path,
        "Hot").profile
    (pid,) = stacks.pids(profile)
    Path(f"/tmp/perf-{pid}.map").unlink()

    assert stacks.share(profile, lambda sample: stacks.TRUNCATED not in sample.names
                        and stacks.user_names(sample)[-2:]
                        == ["Hot.outer", "Hot.inner"]) > 0.3


def test_names_outlive_the_process_and_its_files_are_let_go(smolder, build, spawn, cgroups):
    cgroup = cgroups.new(2)
    daemon = smolder.daemon("--frequency=499", "--cgroup", cgroup)
    fds = Path(f"/proc/{daemon.process.pid}/fd")

    def holds_a_map():
        try:
            return any("/perf-1.map" in os.readlink(fd) for fd in fds.iterdir())
        except FileNotFoundError:
            return holds_a_map()

    target = spawn(*cgroups.command(cgroup, *contained(build("generator"), "unchanged-map",
                                                       "anon")))
    wait_until(holds_a_map, "the map to be opened")
    target.wait()
    wait_until(lambda: not holds_a_map(), "the map to be closed")
    assert sum(window.profiles["cpu"].total("samples", within="first")
               for window in daemon.stop().windows) > 10
