"""Cgroups and PID namespaces of our own, which end with whatever runs in them."""
import ctypes
import mmap
import os
import re
import signal
import struct
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Iterator, Optional, Sequence

LIBC = ctypes.CDLL(None, use_errno=True)
PR_SET_PDEATHSIG = 1


def checked(result: int, what: str) -> int:
    """Raises if a call of LIBC failed."""
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def _enter(pid: int, kind: str) -> None:
    with open(f"/proc/{pid}/ns/{kind}") as namespace:
        checked(LIBC.setns(namespace.fileno(), 0), f"enter the {kind} namespace of {pid}")


def cgroup_root() -> Path:
    mounts = re.findall(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.MULTILINE)
    if not mounts:
        raise SystemExit("this needs cgroup v2 to be mounted")
    return Path(mounts[0])


class Cgroup:
    """A context manager. Leaving it kills the members."""

    def __init__(self, name: str) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=f"smolder-bench-{name}-", dir=cgroup_root()))
        self._children: list[subprocess.Popen[bytes]] = []
        self._exec_time = mmap.mmap(-1, 8)  # shared with each child

    def __enter__(self) -> "Cgroup":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        for child in self._children:
            child.wait()
        while "populated 1" in (self.path / "cgroup.events").read_text():
            time.sleep(0.01)
        self.path.rmdir()

    def kill(self) -> None:
        (self.path / "cgroup.kill").write_text("1")

    def pids(self) -> list[int]:
        return [int(pid) for pid in (self.path / "cgroup.procs").read_text().split()]

    def cpu_seconds(self) -> float:
        """Of all its members, past and present."""
        return int((self.path / "cpu.stat").read_text().split()[1]) / 1e6

    def last_exec_time(self) -> float:
        """When the newest member was in place. Joining a cgroup can take tens of milliseconds."""
        return float(struct.unpack("d", self._exec_time)[0])

    def start(self, argv: Sequence[object], beside: Optional[int] = None,
              **options: Any) -> "subprocess.Popen[bytes]":
        """Starts a member, in the PID and mount namespaces of the process `beside` if given."""
        def prepare() -> None:
            LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
            if beside:
                directory = os.getcwd()
                _enter(beside, "mnt")
                os.chdir(directory)
            (self.path / "cgroup.procs").write_text("0")
            struct.pack_into("d", self._exec_time, 0, time.monotonic())

        with ExitStack() as stack:
            if beside:
                _enter(beside, "pid")  # moves our future children, not us
                stack.callback(_enter, os.getpid(), "pid")
            self._children.append(subprocess.Popen([str(word) for word in argv],
                                                   preexec_fn=prepare, **options))
        return self._children[-1]


class Namespace:
    """A PID namespace with its own /proc. Its first process has pipes for stdin and stdout."""

    def __init__(self, cgroup: Cgroup, argv: Sequence[object]) -> None:
        self.cgroup = cgroup
        unshare = cgroup.start(["unshare", "--pid", "--mount-proc", "--kill-child", *argv],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        assert unshare.stdin and unshare.stdout
        self._stdin, self._stdout = unshare.stdin, unshare.stdout
        self.ask()
        self.init = int(Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children").read_text())

    def ask(self) -> bytes:
        """Sends the first process an empty line, and returns its answer."""
        self._stdin.write(b"\n")
        if not (answer := self._stdout.readline()):
            raise SystemExit("the first process of the namespace has exited")
        return answer


@contextmanager
def namespace(name: str, argv: Sequence[object]) -> Iterator[Namespace]:
    with Cgroup(name) as cgroup:
        yield Namespace(cgroup, argv)
