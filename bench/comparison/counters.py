"""What the kernel counts for BPF objects and for cgroups. The numbers are those of x86-64."""
import ctypes
import os
import struct
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator

from comparison.isolation import LIBC, checked

SYS_PERF_EVENT_OPEN, SYS_BPF = 298, 321
NEXT_ID = {"prog": 11, "map": 12}
FD_BY_ID = {"prog": 13, "map": 14}
BPF_ENABLE_STATS = 32
PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_FLAG_PID_CGROUP = 1, 3, 4


def _bpf(command: int, argument: int = 0) -> tuple[int, int]:
    """The result, and the second word of the attributes."""
    attributes = (ctypes.c_uint32 * 3)(argument)
    result = LIBC.syscall(SYS_BPF, command, attributes, ctypes.sizeof(attributes))
    return checked(result, f"bpf command {command}"), attributes[1]


@contextmanager
def bpf_timing() -> Iterator[None]:
    """Meanwhile, the kernel times every BPF program."""
    with open(_bpf(BPF_ENABLE_STATS)[0]):
        yield


def fdinfo(pid: int, fd: object) -> dict[str, int]:
    """The fields that are numbers."""
    lines = (line.partition(":") for line in Path(f"/proc/{pid}/fdinfo/{fd}").read_text()
             .splitlines())
    return {key: int(value) for key, _, value in lines if value.strip().isdigit()}


def open_object(kind: str, object_id: int) -> int:
    return _bpf(FD_BY_ID[kind], object_id)[0]


def all_objects(kind: str) -> set[int]:
    ids = [0]
    with suppress(FileNotFoundError):
        while True:
            ids.append(_bpf(NEXT_ID[kind], ids[-1])[1])
    return set(ids[1:])


def held_objects(kind: str, pid: int) -> set[int]:
    """Those that a process has open, itself or through a link."""
    ids = set()
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError, KeyError):
                if "bpf" in os.readlink(f"/proc/{pid}/fd/{fd}"):
                    ids.add(fdinfo(pid, fd)[f"{kind}_id"])
    return ids


def map_bytes(map_id: int) -> int:
    with suppress(FileNotFoundError), open(open_object("map", map_id), "rb", 0) as file:
        return fdinfo(os.getpid(), file.fileno())["memlock"]
    return 0


class SwitchCounter(ExitStack):
    """Counts the context switches of a cgroup's threads, even of those that exit."""

    def __init__(self, cgroup: Path) -> None:
        super().__init__()
        attributes = struct.pack("IIQ48x", PERF_TYPE_SOFTWARE, 64, PERF_COUNT_SW_CONTEXT_SWITCHES)
        directory = os.open(cgroup, os.O_RDONLY)
        self.callback(os.close, directory)
        self._events = []
        for cpu in os.sched_getaffinity(0):
            fd = LIBC.syscall(SYS_PERF_EVENT_OPEN, attributes, directory, cpu, -1,
                              ctypes.c_ulong(PERF_FLAG_PID_CGROUP))
            self._events.append(self.enter_context(open(checked(fd, "count switches"), "rb", 0)))

    def total(self) -> int:
        return sum(int.from_bytes(event.read(8), "little") for event in self._events)
