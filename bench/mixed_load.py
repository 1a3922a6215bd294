"""Runs a busy host's mix of programs in a PID namespace and a cgroup of their own."""
import argparse
import json
import os
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from comparison import isolation, programs, services


@dataclass
class Work:
    """Totals at a moment, or the difference of two."""
    seconds: float
    cpu_seconds: float
    short_lived: int
    jobs: dict[str, tuple[int, float]]  # the bytes and the CPU time of each busy program

    def __sub__(self, earlier: "Work") -> "Work":
        return Work(self.seconds - earlier.seconds, self.cpu_seconds - earlier.cpu_seconds,
                    self.short_lived - earlier.short_lived,
                    {name: (done - earlier.jobs[name][0], cpu - earlier.jobs[name][1])
                     for name, (done, cpu) in self.jobs.items()})

    def speeds(self) -> dict[str, float]:
        """Work for each second of its own CPU time, of every busy program that did any."""
        return {name: done / cpu for name, (done, cpu) in self.jobs.items() if done and cpu}


def executables(build: Path, name: str) -> set[str]:
    """Names what is missing."""
    return services.everything() if name == "services" else programs.everything(build)


class Load:
    def __init__(self, namespace: isolation.Namespace) -> None:
        self.namespace = namespace

    def work(self) -> Work:
        counts = json.loads(self.namespace.ask())
        return Work(time.monotonic(), self.namespace.cgroup.cpu_seconds(), **counts)

    def watch(self, seconds: float) -> Work:
        start = self.work()
        time.sleep(seconds)
        return self.work() - start


@contextmanager
def running(build: Path, pace: float = 1, name: str = "mixed") -> Iterator[Load]:
    """Yields once every busy program is at work. `pace` scales the requests and the execs."""
    executables(build, name)
    with tempfile.TemporaryDirectory(prefix="smolder-load-") as directory, isolation.namespace(
            "load", ["env", "-C", Path(__file__).resolve().parent, programs.find("python3"), "-Bm",
                     "comparison.supervisor", directory, build, pace, name]) as namespace:
        load = Load(namespace)
        while len((work := load.watch(1 / pace)).speeds()) < len(work.jobs):
            pass
        yield load


def describe(build: Path, load: Load, work: Work, name: str = "mixed") -> str:
    busy = f"{work.cpu_seconds / work.seconds / (os.cpu_count() or 1):.0%} of the CPUs"
    if name == "services":
        return f"services in {', '.join(services.LANGUAGES)}, {busy}"
    binaries = {os.path.realpath(path) for path in programs.everything(build)}
    largest = max(programs.libraries(programs.find("llvm-objdump")), key=os.path.getsize)
    return (f"{len(load.namespace.cgroup.pids())} processes, {len(binaries)} programs, "
            f"{Path(largest).name} of {os.path.getsize(largest) / 1e6:.0f} MB, "
            f"{work.short_lived / work.seconds:.1f} short-lived processes a second, {busy}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="where go-service is")
    parser.add_argument("--seconds", type=float, default=60, help="how long to run")
    options = parser.parse_args()
    build = options.build.resolve()
    with running(build) as load:
        print(f"cgroup: {load.namespace.cgroup.path}\n"
              f"to enter: nsenter --target {load.namespace.init} --pid --mount", flush=True)
        work = load.watch(options.seconds)
        print(describe(build, load, work))
    for name, speed in work.speeds().items():
        print(f"{name:10} {work.jobs[name][1]:6.2f} s of CPU, {speed:12.0f} bytes for each")


if __name__ == "__main__":
    main()
