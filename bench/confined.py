"""A PID namespace for a daemon and its load, so that it profiles nothing else."""
import json
import os
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Callable, Iterator, Sequence

from comparison.isolation import Cgroup, Namespace, namespace
from comparison.meter import Meter

SECOND = 10**9
TIMEOUT_SECONDS = 120
POLL_SECONDS = 0.05


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"timed out waiting for {what}")
        time.sleep(POLL_SECONDS)


def write_distinct_copy(program: bytes, path: Path) -> None:
    """The same code under another build-id, so that no index is shared."""
    at = program.index(b"\x14\0\0\0\x03\0\0\0GNU\0") + 16
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o755), "wb") as copy:
        copy.write(program[:at] + os.urandom(20) + program[at + 20:])


class Daemon:
    """Keeps its files in the working directory."""

    def __init__(self, cgroup: Cgroup, meter: Meter, load: Namespace,
                 argv: Sequence[object]) -> None:
        self.meter = meter
        self.cgroup, self.log, self.state_dir = cgroup, Path("smolder.log"), Path("state")
        with open(self.log, "wb") as log:
            self.process = cgroup.start(
                [*argv, "--cache-dir=cache", f"--state-dir={self.state_dir}", "--stats=stats.json"],
                load.init, stderr=log, start_new_session=True)
        wait_until(self._is_profiling, "smolder to start")

    def _is_profiling(self) -> bool:
        self.check()
        return "windows, kept in" in self.log.read_text()

    def check(self) -> None:
        if self.process.poll() is not None:
            raise SystemExit(f"smolder ended early:\n{self.log.read_text()}")

    def stop(self) -> dict[str, int]:
        """Returns its counters."""
        self.check()
        self.process.terminate()
        if status := self.process.wait(TIMEOUT_SECONDS):
            raise SystemExit(f"smolder ended with {status}:\n{self.log.read_text()}")
        stats: dict[str, int] = json.loads(Path("stats.json").read_text())
        return stats


@contextmanager
def load_namespace() -> Iterator[Namespace]:
    """In a new working directory. Its first process only answers, and lets orphans be reaped."""
    with (tempfile.TemporaryDirectory(prefix="smolder-bench-") as directory, chdir(directory),
          namespace("load", ["env", "--ignore-signal=CHLD", "cat"]) as load):
        yield load


@contextmanager
def running_daemon(load: Namespace, argv: Sequence[object]) -> Iterator[Daemon]:
    with Cgroup("agent") as cgroup, Meter(cgroup, False, POLL_SECONDS) as meter:
        yield Daemon(cgroup, meter, load, argv)
