"""Runs one profiler against the load, and leaves its output and its figures in a directory."""
import gzip
import os
import signal
import statistics
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Iterator, Optional

import mixed_load
from comparison import counters, isolation
from comparison.meter import Memory, Meter
from comparison.profilers import WINDOW_SECONDS, Profiler, Site

Figures = dict[str, float]
OUTPUT, PUSHES = "output", "pushes"
MIB = 1 << 20
STOP_SECONDS = 120


@dataclass
class Plan:
    build: Path
    certificate: Path  # with its key
    cold_seconds: float
    steady_seconds: float
    pace: float  # below 1 under emulation, where polling slows down as well
    alone: bool  # nothing else runs on this machine


class Failure(SystemExit):
    """The profiler's own, with the end of its log."""


class Running(ExitStack):
    """A profiler in a cgroup of its own, with its receiver, in the working directory."""

    def __init__(self, plan: Plan, profiler: Profiler, target: isolation.Namespace) -> None:
        super().__init__()
        self.name = profiler.name
        with ExitStack() as stack:
            site = Site(target.cgroup.path, stack.enter_context(_receiver(plan)), plan.certificate)
            commands = profiler.commands(site)
            self.cgroup = stack.enter_context(isolation.Cgroup("profiler"))
            self.meter = stack.enter_context(Meter(self.cgroup, plan.alone, 0.02 / plan.pace))
            log, output = (stack.enter_context(open(name, "wb")) for name in ("log", OUTPUT))
            self.started, self.started_wall = time.monotonic(), time.time()
            self._pipeline: list[subprocess.Popen[bytes]] = []
            for argv in commands:
                self._pipeline.append(self.cgroup.start(
                    argv, beside=target.init if profiler.in_namespace else None, stderr=log,
                    stdin=self._pipeline[-1].stdout if self._pipeline else subprocess.DEVNULL,
                    stdout=output if argv is commands[-1] else subprocess.PIPE,
                    env={"PATH": os.environ["PATH"], "LC_ALL": "C", **profiler.environment}))
            self.push(stack.pop_all())
        self.printed: Optional[float] = None

    def _require(self, condition: bool, complaint: str) -> None:
        if not condition:
            raise Failure(f"{self.name} {complaint}:\n{Path('log').read_text()[-2000:]}")

    def require_alive(self) -> None:
        self._require(all(each.poll() is None for each in self._pipeline), "has exited")

    def _note_output(self) -> None:
        if self.printed is None and os.path.getsize(OUTPUT) > 10:
            self.printed = os.path.getmtime(OUTPUT) - self.started_wall

    def watch(self, until_age: float) -> list[Memory]:
        readings = []
        while time.monotonic() < self.started + until_age:
            readings.append(self.meter.watch(self.started + until_age))
            self.require_alive()
            self._note_output()
        return readings

    def stop(self) -> None:
        self._pipeline[0].send_signal(signal.SIGINT)
        deadline = time.monotonic() + STOP_SECONDS
        while any([each.poll() is None for each in self._pipeline]):
            self._require(time.monotonic() < deadline, "does not stop")
            self.meter.poll()
        self._require(all(each.returncode in (0, -signal.SIGINT) for each in self._pipeline),
                      "has failed")
        self._note_output()


@contextmanager
def _receiver(plan: Plan) -> Iterator[int]:
    with isolation.Cgroup("receiver") as cgroup, open(PUSHES, "wb") as log:
        server = cgroup.start([plan.build / "receiver", plan.certificate, "."], stdout=log)
        while not (port := Path(PUSHES).read_text()):
            if server.poll() is not None:
                raise SystemExit("the receiver has exited")
            time.sleep(0.01)
        yield int(port)


def _pushed(since: float, steady: tuple[float, float]) -> Figures:
    pushes = [(float(when) - since, int(total)) for _, when, total
              in map(str.split, Path(PUSHES).read_text().splitlines()[1:])]
    if not pushes:
        raise SystemExit(f"nothing was pushed:\n{Path('log').read_text()[-2000:]}")
    before, after = (max((total for when, total in pushes if when <= edge), default=0)
                     for edge in steady)
    return {"first_profile": pushes[0][0],
            "sent": (after - before) / 1024 * WINDOW_SECONDS / (steady[1] - steady[0])}


def _printed(running: Running, seconds: float) -> Figures:
    if running.printed is None:
        raise SystemExit(f"{running.name} printed nothing:\n{Path('log').read_text()[-2000:]}")
    packed = len(gzip.compress(Path(OUTPUT).read_bytes(), 6))
    return {"first_profile": running.printed, "sent": packed / 1024 * WINDOW_SECONDS / seconds}


def _memory_figures(readings: list[Memory], peak_bytes: int) -> Figures:
    parts = [asdict(each) | {"total": each.total} for each in readings]
    return {"peak": peak_bytes / MIB} | {
        f"memory_{key}": statistics.median(each[key] for each in parts) / MIB for key in parts[0]}


def measure(plan: Plan, profiler: Profiler, load: mixed_load.Load) -> Figures:
    begin, end = ((plan.cold_seconds, plan.cold_seconds + plan.steady_seconds) if profiler.pushes
                  else (WINDOW_SECONDS, plan.cold_seconds))
    with Running(plan, profiler, load.namespace) as running:
        running.watch(begin)
        work, cpu_at_begin = load.work(), running.meter.cpu()
        readings = running.watch(end)
        work, cpu_at_end = load.work() - work, running.meter.cpu()
        running.stop()
        cpu_at_exit = running.meter.cpu()
    cold, steady = cpu_at_begin if profiler.pushes else cpu_at_exit, cpu_at_end - cpu_at_begin
    if profiler.prints_at_exit:  # so it names the whole run's stacks only then
        steady.processes += (cpu_at_exit - cpu_at_end).processes * (end - begin) / end

    percent = 100 / (os.cpu_count() or 1)
    return {
        "seconds": end,
        "steady_since": running.started_wall + begin,
        "cpu": (steady.processes + steady.bpf) / work.seconds * percent,
        "cpu_bpf": steady.bpf / work.seconds * percent,
        "cpu_cold": (cold.processes + cold.bpf) / plan.cold_seconds * percent,
        "load_cpu": work.cpu_seconds / work.seconds * percent,
        **_memory_figures(readings, running.meter.peak_bytes),
        **(_pushed(running.started_wall, (begin, end)) if profiler.pushes
           else _printed(running, end)),
    }


def first_sample_ms(plan: Plan, profiler: Profiler, load: mixed_load.Load) -> float:
    with Running(plan, profiler, load.namespace) as running:
        while not running.meter.has_sampled():
            running.require_alive()
            time.sleep(0.003)
        seconds = time.monotonic() - running.cgroup.last_exec_time()
    return 1e3 * seconds


def idle_wakeups(plan: Plan, profiler: Profiler, seconds: float) -> float:
    """In a namespace where nothing else runs, after the cold start.

    smolder samples its own start-up, and indexes and pushes that during its first three windows.
    """
    with isolation.namespace("idle", ["cat"]) as idle, Running(plan, profiler, idle) as running:
        time.sleep(plan.cold_seconds)
        with counters.SwitchCounter(running.cgroup.path) as switches:
            time.sleep(seconds)
            total = switches.total()
        running.require_alive()
    return total / seconds
