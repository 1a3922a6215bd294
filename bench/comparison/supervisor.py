"""The first process of a load's namespace: starts the others and keeps their pace.

It answers each line on stdin with a line of JSON that counts the work so far, and exits with stdin.
"""
import fcntl
import itertools
import json
import math
import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Iterator, Optional

from comparison import programs, services

# The busy programs take what the paced ones leave.
BUSY_NICENESS = 10
TICKS_PER_SECOND = programs.SHORT_LIVED_PER_SECOND


def spawn(argv: list[str], stdin: Optional[int] = None) -> int:
    actions = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    redirect = [] if stdin is None else [(os.POSIX_SPAWN_DUP2, stdin, 0)]
    return os.posix_spawn(programs.find(argv[0]), argv, {"PATH": programs.PATH, "LC_ALL": "C"},
                          file_actions=[*actions, *redirect], setsigdef=[signal.SIGPIPE])


def spawn_busy(argv: list[str]) -> int:
    return spawn(["nice", f"-{BUSY_NICENESS}", *argv])


def progress(pid: int) -> tuple[int, float]:
    """The bytes that a process has read and written, and its CPU time."""
    io = Path(f"/proc/{pid}/io").read_text().split()
    return int(io[1]) + int(io[3]), time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid


class Supervisor:
    def __init__(self) -> None:
        self.lasting: dict[int, str] = {}
        self.counted: dict[int, str] = {}
        self.pipes: Iterator[int] = iter([])
        self.request = b"\n"
        self.compiler = self.started = 0
        self.short_lived: Iterator[list[str]] = iter([])

    def start_waiting(self, commands: Iterable[list[str]]) -> None:
        pipes = []
        for argv in commands:
            read_end, write_end = os.pipe()
            fcntl.fcntl(write_end, fcntl.F_SETFL, os.O_NONBLOCK)
            self.lasting[spawn(argv, read_end)] = argv[0]
            os.close(read_end)
            pipes.append(write_end)
        self.pipes = itertools.cycle(pipes)

    def start_mixed(self, build: Path) -> None:
        programs.write_inputs()
        self.request = Path("short").read_bytes()[:programs.REQUEST_BYTES]
        jobs = programs.counted(build)
        copies = math.ceil(len(os.sched_getaffinity(0)) / len(jobs))
        self.start_waiting(itertools.islice(itertools.cycle(programs.waiting()),
                                            max(programs.PROCESSES - copies * len(jobs) - 2, 1)))
        self.counted = {spawn_busy(argv): f"{name} {copy}"
                        for name, argv in jobs.items() for copy in range(copies)}
        self.lasting |= self.counted
        self.compiler = spawn_busy(programs.compiler())
        self.short_lived = itertools.cycle(programs.short_lived())

    def start_services(self) -> None:
        services.write_inputs()
        self.start_waiting(each.command for each in services.LANGUAGES.values())
        self.counted = self.lasting

    def reap(self) -> None:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = ended
            if pid in self.lasting or (pid == self.compiler and status):
                sys.exit(f"the load's {self.lasting.get(pid, 'compiler')} ended, status {status}")
            if pid == self.compiler:
                self.compiler = spawn_busy(programs.compiler())

    def tick(self) -> None:
        self.reap()
        if argv := next(self.short_lived, None):
            spawn(argv)
            self.started += 1
        for _ in range(programs.REQUESTS_PER_SECOND // TICKS_PER_SECOND):
            with suppress(BlockingIOError):
                os.write(next(self.pipes), self.request)

    def report(self) -> None:
        print(json.dumps({"jobs": {name: progress(pid) for pid, name in self.counted.items()},
                          "short_lived": self.started}), flush=True)

    def run(self, pace: float) -> None:
        due = time.monotonic()
        while True:
            if select.select([0], [], [], max(due - time.monotonic(), 0))[0]:
                if not os.read(0, 1):
                    return
                self.report()
            else:
                self.tick()
                due = max(due + 1 / (TICKS_PER_SECOND * pace), time.monotonic() - 1)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    supervisor = Supervisor()
    if sys.argv[4] == "services":
        supervisor.start_services()
    else:
        supervisor.start_mixed(Path(sys.argv[2]))
    supervisor.run(pace=float(sys.argv[3]))
