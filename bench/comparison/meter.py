"""The CPU time and the memory of the profiler in a cgroup, with its share in the kernel."""
import os
import re
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from comparison import counters
from comparison.isolation import Cgroup
from overhead import proc_text

BPF_PROG_TYPE_PERF_EVENT = 7
AREA = re.compile(r"^\w+-\w+ \S+ \w+ \S+ \d+ *(.*)\nSize: +(\d+) kB\n(?:.*\n)*?Pss: +(\d+)",
                  re.MULTILINE)


@dataclass
class Memory:
    processes: int = 0
    maps: int = 0
    perf_buffers: int = 0

    @property
    def total(self) -> int:
        return self.processes + self.maps + self.perf_buffers


@dataclass
class Cpu:
    processes: float
    bpf: float

    def __sub__(self, earlier: "Cpu") -> "Cpu":
        return Cpu(self.processes - earlier.processes, self.bpf - earlier.bpf)


def mapped_memory(smaps: list[str]) -> Memory:
    """From each process's smaps. Mapped BPF maps are left to be counted as maps.

    Perf buffers count in full, touched or not. A child that inherits them has the same lines.
    """
    memory = Memory()
    buffers = {}
    for area in (area for text in smaps for area in AREA.finditer(text)):
        name, size_kib, pss_kib = area.groups()
        if name == "anon_inode:[perf_event]":
            buffers[area[0].split()[0]] = 1024 * int(size_kib)
        elif name != "anon_inode:bpf-map":
            memory.processes += 1024 * int(pss_kib)
    memory.perf_buffers = sum(buffers.values())
    return memory


class Meter(ExitStack):
    """Make it before the profiler starts, and have it `watch` throughout.

    On a machine that it has `alone`, the profiler is charged with every new BPF object, which
    includes maps within maps. Elsewhere it is charged with those that it has open.
    """

    def __init__(self, cgroup: Cgroup, alone: bool, poll_seconds: float) -> None:
        super().__init__()
        self._cgroup, self._poll_seconds = cgroup, poll_seconds
        self._older = {kind: counters.all_objects(kind) for kind in ("prog", "map") if alone}
        self._programs: dict[int, int] = {}  # our descriptors, whose counts outlast the profiler
        self._largest_resident = 0
        self.peak_bytes = 0

    def _objects(self, kind: str) -> set[int]:
        if self._older:
            return counters.all_objects(kind) - self._older[kind]
        return {each for pid in self._cgroup.pids() for each in counters.held_objects(kind, pid)}

    def _program_counts(self) -> list[dict[str, int]]:
        for program in self._objects("prog") - self._programs.keys():
            with suppress(FileNotFoundError):
                self._programs[program] = counters.open_object("prog", program)
                self.callback(os.close, self._programs[program])
        return [counters.fdinfo(os.getpid(), fd) for fd in self._programs.values()]

    def has_sampled(self) -> bool:
        return any(each["prog_type"] == BPF_PROG_TYPE_PERF_EVENT and each["run_cnt"]
                   for each in self._program_counts())

    def cpu(self) -> Cpu:
        return Cpu(self._cgroup.cpu_seconds(),
                   sum(each["run_time_ns"] for each in self._program_counts()) / 1e9)

    def _memory(self) -> Memory:
        memory = mapped_memory([proc_text(f"{pid}/smaps") for pid in self._cgroup.pids()])
        memory.maps = sum(map(counters.map_bytes, self._objects("map")))
        self.peak_bytes = max(self.peak_bytes, memory.total)
        return memory

    def poll(self) -> None:
        """Resident sizes are cheap to read, and tell when a full reading may find a new peak."""
        resident = sum(int(pages) for pid in self._cgroup.pids()
                       for pages in proc_text(f"{pid}/statm").split()[1:2])
        if resident > self._largest_resident:
            self._largest_resident = resident
            self._memory()
        time.sleep(self._poll_seconds)

    def watch(self, until: float) -> Memory:
        """Polls for up to 50 times, and takes a full reading."""
        due = min(until, time.monotonic() + 50 * self._poll_seconds)
        while time.monotonic() < due:
            self.poll()
        return self._memory()
