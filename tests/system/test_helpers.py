"""The daemon's helper processes are replaced when they die or stop, and hold none of its memory."""
import os
import re
import shutil
import signal
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import window_file
from harness import FOREVER_MS, wait_until

SECRET = "hunter2-" + "not-for-helpers"


def helper(daemon, name):
    """Its pid, or None."""
    pid = daemon.process.pid
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        try:
            if f"({name}) " in Path(f"/proc/{child}/stat").read_text():
                return int(child)
        except OSError:
            pass
    return None


def writable_memory(pid):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw-p", Path(f"/proc/{pid}/maps").read_text(),
                                     re.M):
            memory.seek(int(start, 16))
            yield memory.read(int(end, 16) - int(start, 16))


def holds_secret(pid):
    return any(SECRET.encode() in part for part in writable_memory(pid))


@pytest.fixture
def scope(cgroups):
    return cgroups.new(2)


@pytest.fixture
def start_program(spawn, build, cgroups, scope):
    """Starts one that the daemon has never seen, whose hot function is the C++ `name`."""
    return lambda name: spawn(*cgroups.command(
        scope, build("chain", f"-Dinner=_Z{len(name)}{name}v"), FOREVER_MS)).expect("ready")


def stacks_of(smolder, process):
    return {tuple(sample.names) for window in window_file.read_all(smolder.state_dir)
            for sample in window.profiles["cpu"].samples if sample.labels["pid"] == process.pid}


def await_name(smolder, process, name):
    wait_until(lambda: any(name in names for names in stacks_of(smolder, process)), name)
    process.signal(signal.SIGKILL)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_new_programs_are_named_after_the_helpers_are_lost(smolder, scope, start_program, number):
    daemon = smolder.daemon("--frequency=99", "--cgroup", scope, "--header", f"X-Key:{SECRET}",
                            env={"SMOLDER_TENANT": SECRET})
    await_name(smolder, start_program("first"), "first")
    before = {name: helper(daemon, name) for name in ("smolder-index", "smolder-names")}
    for pid in before.values():
        os.kill(pid, number)
    second = start_program("second")
    await_name(smolder, second, "second")

    assert not any("_Z6secondv" in names for names in stacks_of(smolder, second))
    assert holds_secret(daemon.process.pid)
    for name, pid in before.items():
        assert helper(daemon, name) != pid and not holds_secret(helper(daemon, name))
    assert daemon.stop().stats["indexer_restarts"] == 1


def test_a_helper_that_cannot_be_started_fails_the_health_check_until_it_can(smolder, burner,
                                                                             tmp_path):
    smolder.binary = Path(shutil.copy(smolder.binary, tmp_path / "smolder"))
    daemon = smolder.daemon("--pid", burner().pid, "--listen=127.0.0.1:0")
    address = re.search(r"127\.0\.0\.1:\d+", daemon.process.stderr)[0]

    def health():
        try:
            return urllib.request.urlopen(f"http://{address}/healthz").status
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    smolder.binary.chmod(0o644)
    os.kill(helper(daemon, "smolder-index"), signal.SIGKILL)
    wait_until(lambda: health() != 200, "the health check to fail")
    status, text = health()
    assert status == 503 and "indexing process" in text and "Permission denied" in text
    smolder.binary.chmod(0o755)
    wait_until(lambda: health() == 200, "the health check to pass")
