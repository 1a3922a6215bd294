"""Runs the daemon under the usual load and ten times that, and judges it. See docs/limits.md."""
import argparse
import math
import os
import shlex
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Iterator, Sequence

from comparison.isolation import Namespace
from confined import (SECOND, Daemon, load_namespace, running_daemon, wait_until,
                      write_distinct_copy)
from overhead import MIB, proc_text
from stored import Window, read_store, samples_lost

FACTOR = 10
SLACK = 1.2  # two runs of one load differ by a fifth
HOT_THOUSANDTHS = 150
# A window may wait two seconds for the index of a file that it has only just met.
MAX_LATE_SECONDS = 3
MIN_WHOLE = 0.99


@dataclass
class Load:
    """See stress_load.c."""
    kind: str
    count: int
    busy: int


@dataclass
class Scenario:
    title: str
    loads: list[Load]
    hz: int = 999
    interval: int = 4
    windows: int = 2


def scenarios(times: int) -> dict[str, Scenario]:
    """At `times` the usual. A unit of load does the same work however many there are."""
    def units(busy: int) -> list[Load]:
        return [Load("processes", 200 * times, busy), Load("binaries", 50 * times, busy),
                Load("threads", 1000 * times, busy), Load("execs", 100 * times, 0),
                Load("mappings", 6000 * times, busy)]

    processes, binaries, threads, execs, mappings = units(40 * times)
    # A window has no more stacks than samples, so these take the highest rate and a long window.
    return {
        "processes": Scenario(f"{processes.count:,} processes", [processes]),
        "binaries": Scenario(f"{binaries.count:,} binaries", [binaries]),
        "threads": Scenario(f"{threads.count:,} threads", [threads]),
        "execs": Scenario(f"{execs.count:,} execs a second", [execs]),
        "starts": Scenario(f"{execs.count:,} execs a second at 19 Hz", [execs], 19, 10),
        "mappings": Scenario(f"{mappings.count:,} mappings", [mappings]),
        "stacks": Scenario(f"{10000 * times:,} stacks", [Load("stacks", 2, 1000)],
                           1000 * times - 1, 15, 1),
        "rate": Scenario(f"{100 * times - 1} Hz", [Load("processes", 200, 500)], 100 * times - 1),
        "all": Scenario("All together" if times > 1 else "All, usual",
                        [Load("stacks", 2, 60 * times), *units(5 * times)], 100 * times - 1, 30, 1)}


@dataclass
class Reading:
    agent_seconds: float
    load_seconds: float
    hot_seconds: float
    execs: int


@dataclass
class Result:
    scenario: Scenario
    seconds: int
    first: Reading
    last: Reading
    memory_bytes: float
    peak_bytes: int
    stats: dict[str, int]
    stored: int = 0  # samples, in the whole run
    late_seconds: float = 0
    misplaced_windows: int = 0
    # The rest are of the measured windows alone.
    samples: int = 0
    hot: int = 0
    whole: int = 0
    stacks: list[int] = field(default_factory=list)

    @property
    def cpu(self) -> float:
        return (self.last.agent_seconds - self.first.agent_seconds) / self.seconds

    @property
    def lost(self) -> int:
        return samples_lost(self.stats) + self.stats["cpu_samples_excluded_late"]

    @property
    def true_share(self) -> float:
        return ((self.last.hot_seconds - self.first.hot_seconds)
                / (self.last.load_seconds - self.first.load_seconds))


def start_load(namespace: Namespace, load: Load, hot: int, program: Path, gate: int) -> int:
    if load.kind == "binaries":
        for number in range(load.count):
            write_distinct_copy(program.read_bytes(), Path(f"binary-{number}"))
    output, units = Path(f"{load.kind}.units"), 0 if load.kind == "execs" else load.count
    with open(output, "ab") as file:
        process = namespace.cgroup.start([program, load.kind, load.count, load.busy, hot],
                                         namespace.init, stdin=gate, stdout=file)
    wait_until(lambda: process.poll() is not None
               or (output.stat().st_size >= units and hot_thread(process.pid)), load.kind)
    if process.returncode is not None:
        raise SystemExit(f"the load of {load.kind} failed")
    return process.pid


def start_loads(namespace: Namespace, scenario: Scenario, program: Path) -> tuple[list[str], int]:
    """Returns their hot threads, and the time at which they set to work.

    That is the start of a window. Otherwise two runs would measure different parts of the work
    that is done once, and would pay for storing earlier windows of different lengths.
    """
    gate, latch = os.pipe()
    hot = HOT_THOUSANDTHS // len(scenario.loads)
    pids = [start_load(namespace, it, hot, program, gate) for it in scenario.loads]
    began = math.ceil(time.time() / scenario.interval) * scenario.interval
    time.sleep(max(0, began - time.time()))
    os.close(gate)
    os.close(latch)
    return [hot_thread(pid) for pid in pids], began


def hot_thread(pid: int) -> str:
    """Its folder in /proc, or nothing if it has yet to start."""
    threads = (f"{pid}/task/{tid}" for tid in os.listdir(f"/proc/{pid}/task"))
    return next((thread for thread in threads if proc_text(f"{thread}/comm") == "hot\n"), "")


def read(daemon: Daemon, namespace: Namespace, hot_threads: Sequence[str]) -> Reading:
    execs = Path("execs.units")
    return Reading(daemon.cgroup.cpu_seconds(), namespace.cgroup.cpu_seconds(),
                   sum(int(proc_text(f"{it}/schedstat").split()[0]) for it in hot_threads) / SECOND,
                   execs.stat().st_size if execs.exists() else 0)


def watch_memory(daemon: Daemon, until: float) -> Iterator[int]:
    """`until` is by the wall clock, as windows are."""
    while (left := until - time.time()) > 0:
        yield daemon.meter.watch(time.monotonic() + left).total
        daemon.check()


def count_samples(result: Result, window: Window) -> None:
    profile = window.profiles["cpu"]
    of_load = [it for it in profile.samples if not it.labels["comm"].startswith("smolder")]
    result.stacks.append(len(of_load))
    for sample in of_load:
        count, is_whole = sample.value, profile.is_whole(sample)
        result.samples += count
        result.whole += count * is_whole
        if sample.labels["thread_name"] == "hot" and "hottest" in profile.names(sample):
            result.hot += count * is_whole


def read_windows(result: Result, windows: Sequence[Window], start: int) -> None:
    interval_ns = result.scenario.interval * SECOND
    result.stored = sum(window.profiles["cpu"].total() for window in windows)
    result.late_seconds = max(it.stored_ns - it.time_ns - it.duration_ns for it in windows) / SECOND
    # The first and the last are short.
    result.misplaced_windows = sum((it.time_ns % interval_ns, it.duration_ns) != (0, interval_ns)
                                   for it in windows[1:-1])
    for window in windows:
        if (window.time_ns < (start + result.seconds - 0.5) * SECOND
                and window.time_ns + window.duration_ns > (start + 0.5) * SECOND):
            count_samples(result, window)


def measure(scenario: Scenario, options: argparse.Namespace) -> Result:
    """The daemon starts first and with an empty cache, so it sees the load arrive."""
    seconds = scenario.interval * scenario.windows
    argv = [options.build / "smolder", "--config=", f"--frequency={scenario.hz}",
            f"--interval={scenario.interval}s", *options.flags]
    with load_namespace() as namespace, running_daemon(namespace, argv) as daemon:
        hot_threads, began = start_loads(namespace, scenario, options.build / "stress-load")
        start = began + math.ceil(options.warm_up / scenario.interval) * scenario.interval
        list(watch_memory(daemon, start))
        first = read(daemon, namespace, hot_threads)
        memory = list(watch_memory(daemon, start + seconds))
        last = read(daemon, namespace, hot_threads)
        list(watch_memory(daemon, start + seconds + 1))
        result = Result(scenario, seconds, first, last, median(memory), daemon.meter.peak_bytes,
                        daemon.stop())
        namespace.cgroup.kill()
        read_windows(result, read_store(daemon.state_dir), start)
        if options.verbose:
            print(daemon.log.read_text(), {name: n for name, n in result.stats.items() if n},
                  file=sys.stderr)
    return result


def faults_of(result: Result) -> Iterator[str]:
    share, truth = result.hot / result.samples, result.true_share
    # Four standard errors, and a tenth for time that the sampler and the scheduler see differently.
    if abs(share - truth) > 4 * math.sqrt(truth * (1 - truth) / result.samples) + truth / 10:
        yield "the hottest stack's share is wrong"
    if result.whole + result.stats["cpu_samples_truncated_memory_limit"] < (
            MIN_WHOLE * result.samples):
        yield "too few stacks are whole"
    if result.late_seconds > MAX_LATE_SECONDS or result.misplaced_windows:
        yield "windows were late"
    if result.stats["cpu_samples_taken"] != result.stored + result.lost:
        yield "samples are unaccounted for"
    if result.peak_bytes > result.stats["memory_limit_bytes"]:
        yield "the memory limit was passed"


def faults_of_growth(usual: Result, tenfold: Result) -> Iterator[str]:
    """Ten times the load at ten times the rate gives more than ten times the samples."""
    if tenfold.cpu > SLACK * max(FACTOR, tenfold.samples / usual.samples) * usual.cpu:
        yield "CPU grows faster than the work"
    if tenfold.peak_bytes > SLACK * FACTOR * usual.peak_bytes:
        yield "memory grows faster than the work"


def row_of(result: Result, usual: Result) -> dict[str, str]:
    stats = result.stats
    execs = (result.last.execs - result.first.execs) / result.seconds
    bpf_ns = stats["bpf_walked_ns"] + stats["bpf_copied_ns"]
    return {
        "Load": result.scenario.title + (f" ({execs:,.0f} execs/s reached)" if execs else ""),
        "Stacks a window": f"{max(result.stacks):,}",
        "CPU, of a core": f"{result.cpu:.2%}"
                          + ("" if result is usual else f" (×{result.cpu / usual.cpu:.1f})"),
        "BPF a sample": f"{bpf_ns / stats['cpu_samples_taken'] / 1000:.1f} µs",
        "Memory, MiB": f"{result.memory_bytes / MIB:.0f}",
        "Peak, MiB": f"{result.peak_bytes / MIB:.0f}",
        "Hottest: seen, true": f"{result.hot / result.samples:.1%}, {result.true_share:.1%}",
        "Latest window": f"{result.late_seconds:.2f} s",
        "Whole": f"{result.whole / result.samples:.2%}",
        "Taken = stored + lost":
            f"{stats['cpu_samples_taken']:,} = {result.stored:,} + {result.lost:,}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), default="build")
    parser.add_argument("--scenarios", nargs="+", choices=scenarios(1), default=scenarios(1))
    parser.add_argument("--sizes", nargs="+", type=int, choices=(1, FACTOR), default=(1, FACTOR),
                        help="times the usual")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more for the daemon")
    parser.add_argument("--warm-up", type=float, default=6, metavar="SECONDS",
                        help="enough for a window to close, and for its files' lines to be read")
    parser.add_argument("--verbose", action="store_true", help="show its log and counters")
    options = parser.parse_args()
    os.environ.update(LC_ALL="C", DEBUGINFOD_URLS="")

    faults: list[str] = []
    has_heading = False
    for name in options.scenarios:
        results: list[Result] = []
        for times in sorted(options.sizes):
            results.append(result := measure(scenarios(times)[name], options))
            row = row_of(result, results[0])
            if not has_heading:
                print("|", " | ".join(row), "|\n" + "| --- " * len(row) + "|")
                has_heading = True
            print("|", " | ".join(row.values()), "|", flush=True)
            faults += (f"{result.scenario.title}: {fault}"
                       for fault in (*faults_of(result), *faults_of_growth(results[0], result)))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
