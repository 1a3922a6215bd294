"""Starts and ends processes, binaries and cgroups for ever. It is also the soak's Python load."""
import argparse
import itertools
import os
import random
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Sequence

from comparison import services
from confined import write_distinct_copy

PAUSE_SECONDS = 0.2
MAX_LIFE_SECONDS = 3
JOBS_PER_RUNTIME = 25
REQUESTS = 40


@dataclass
class Job:
    process: subprocess.Popen[bytes]
    cgroup: Optional[Path]


def run_new_code(number: int) -> None:
    """Under a name that has not been seen before."""
    exec(f"def task_{number}():\n    return sum(n * n for n in range(40000))\ntask_{number}()", {})


class Churn:
    def __init__(self, build: Path, cgroups: Path) -> None:
        self._program, self._go = build / "soak-load", build / "soak-go"
        self._preload = f"LD_PRELOAD={build / 'libsmolder-heap.so'}"
        self._cgroups, self._code = cgroups, self._program.read_bytes()
        self._jobs: list[Job] = []

    def _start(self, *argv: object, cgroup: Optional[Path] = None) -> None:
        enter: Sequence[object] = ()
        if cgroup:
            cgroup.mkdir()
            enter = ("sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup)
        self._jobs.append(Job(subprocess.Popen([*map(str, (*enter, *argv))]), cgroup))

    def start_services(self) -> None:
        self._start("env", "OTEL_SERVICE_NAME=library", self._preload, self._program, 0)
        self._start("env", "OTEL_SERVICE_NAME=uprobes", self._program, 0)
        self._start(self._go, 0)

    def start_job(self, number: int) -> None:
        life = random.uniform(0.01, MAX_LIFE_SECONDS)
        cgroup = self._cgroups / f"job-{number}.service"
        fresh = Path("fresh").absolute()
        match number % 12:
            case 0:
                write_distinct_copy(self._code, fresh)
                self._start(fresh, life)
                fresh.unlink()
            case 4:
                write_distinct_copy(self._code, fresh)
                self._start(fresh.rename(fresh.with_name("replaced")), life)
            case 8:
                # The last one has ended, as a running program cannot be written to.
                path = fresh.with_name(f"rewritten-{number // 12 % 8}")
                write_distinct_copy(self._code, path)
                self._start(path, life)
            case 1 | 7:
                self._start("env", self._preload, self._program, life, cgroup=cgroup)
            case 2 | 9:
                self._start(self._program, life, cgroup=cgroup)
            case 3:
                self._start(self._go, life, cgroup=cgroup)
            case 6:
                self._start(sys.executable, "-IS", "-c", f"sum(n for n in range({10**5}))")
            case _:
                self._start("sh", "-c", "ls -l /proc/self/fd | sort | wc > /dev/null")

    def start_runtime(self, name: str) -> None:
        self._start("env", f"OTEL_SERVICE_NAME=in-{name}", "sh", "-c",
                    f'seq {REQUESTS} | "$@" >/dev/null', "sh", *services.LANGUAGES[name].command)

    def reap(self) -> None:
        for job in [job for job in self._jobs if job.process.poll() is not None]:
            if job.process.returncode:
                raise SystemExit(f"{job.process.args!r} ended with {job.process.returncode}")
            if job.cgroup:
                job.cgroup.rmdir()
            self._jobs.remove(job)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("cgroups", type=Path, help="where to make them")
    options = parser.parse_args()
    os.environ["GOMAXPROCS"] = "1"
    churn = Churn(options.build, options.cgroups)
    churn.start_services()
    services.write_inputs()
    runtimes = itertools.cycle(services.LANGUAGES)
    for number in itertools.count():
        churn.start_job(number)
        if number % JOBS_PER_RUNTIME == 0:
            churn.start_runtime(next(runtimes))
        run_new_code(number)
        time.sleep(PAUSE_SECONDS)
        churn.reap()


if __name__ == "__main__":
    main()
