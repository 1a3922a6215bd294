"""Runs the daemon long under churn, and judges its memory and its accounts. See docs/limits.md."""
import argparse
import os
import re
import shlex
import signal
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Iterator, Sequence

from comparison import services
from comparison.isolation import Namespace
from confined import Daemon, load_namespace, running_daemon, wait_until
from flaky_server import FlakyServer
from overhead import MIB, number_after, proc_text
from stored import samples_lost

RELOAD_SECONDS = 45
FAULT_PERIOD = 127
# The small limits have the store merge and the cache evict within minutes.
FLAGS = ["--profile=cpu,memory,offcpu,faults", f"--fault-period={FAULT_PERIOD}", "--listen=0",
         "--store-size=8MiB", "--cache-size=32MiB", "--backlog-rate=8", "--config=smolder.conf"]
# Each reload changes to the other.
SETTINGS = ("interval = 2s\nfrequency = 99\nlabel = round=even\n",
            "interval = 1s\nfrequency = 149\nlabel = round=odd\nexclude = comm=wc\n")
# Without each of these at the server, the soak did not try what it is meant to.
EXPECTED = [("samples", "python"), ("samples", "soak-go"), ("samples", "fresh"),
            ("samples", "job-"), ("alloc_objects", "library"), ("alloc_objects", "uprobes"),
            ("alloc_objects", "soak-go"), ("offcpu", "library"), ("faults", "library"),
            *(("samples", f"in-{name}") for name in services.LANGUAGES)]


@dataclass
class Level:
    name: str
    unit: int
    slack: float  # how much it may grow, in its unit, from the middle third to the last


LEVELS = [Level("Anonymous memory, MiB", MIB, 1), Level("All memory, MiB", MIB, 3),
          Level("Descriptors", 1, 8), Level("Mappings", 1, 16), Level("Threads", 1, 2)]


def read_levels(daemon: Daemon) -> list[int]:
    """Of all the agent's processes, in the order of LEVELS."""
    pids = daemon.cgroup.pids()
    rollups = [proc_text(f"{pid}/smaps_rollup") for pid in pids]
    descriptors = 0
    for pid in pids:
        with suppress(OSError):
            descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    return [sum(1024 * number_after("Pss_Anon", text) for text in rollups),
            daemon.meter.watch(until=0).total, descriptors,
            sum(proc_text(f"{pid}/maps").count("\n") for pid in pids),
            sum(number_after("Threads", proc_text(f"{pid}/status")) for pid in pids)]


@contextmanager
def label_cgroups(namespace: Namespace) -> Iterator[Path]:
    """A folder in the hierarchy that smolder takes labels from. Leaving it kills the load."""
    mount = re.search(r"^\S+ (\S+) cgroup \S*\bpids\b", proc_text("mounts"), re.MULTILINE)
    parent = Path(tempfile.mkdtemp(prefix="smolder-bench-",
                                   dir=mount[1] if mount else namespace.cgroup.path))
    try:
        yield parent
    finally:
        namespace.cgroup.kill()
        for path in [*parent.glob("*.service"), parent]:
            wait_until(lambda: not (path / "cgroup.procs").read_text(), f"{path} to empty")
            path.rmdir()


def scrape(daemon: Daemon) -> None:
    (url,) = re.findall(r"listening on (http://[\d.:]+)", daemon.log.read_text())
    for route in ("metrics", "debug/pprof/heap", "debug/pprof/profile?seconds=1"):
        with urllib.request.urlopen(f"{url}/{route}", timeout=60) as reply:
            reply.read()


def soak(daemon: Daemon, seconds: float) -> list[list[int]]:
    """Returns a reading of the levels for each second."""
    readings: list[list[int]] = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(1)
        daemon.check()
        readings.append(read_levels(daemon))
        if len(readings) % RELOAD_SECONDS == 0:
            scrape(daemon)
            Path("smolder.conf").write_text(SETTINGS[len(readings) // RELOAD_SECONDS % 2])
            daemon.process.send_signal(signal.SIGHUP)
    return readings


def judge_levels(readings: Sequence[Sequence[int]], is_judged: bool) -> Iterator[str]:
    """The first third is for caches to fill."""
    print("| Median | First third | Middle | Last | Peak | May grow by |\n" + "| --- " * 6 + "|")
    for level, values in zip(LEVELS, zip(*readings)):
        third = len(values) // 3
        first, middle, last = (median(values[n * third:(n + 1) * third]) / level.unit
                               for n in range(3))
        figures = (first, middle, last, max(values) / level.unit, level.slack)
        print(f"| {level.name} |", " | ".join(f"{round(it, 1):g}" for it in figures), "|")
        if is_judged and last > middle + level.slack:
            yield f"not flat: {level.name}"


def judge_accounts(stats: dict[str, int], server: FlakyServer) -> Iterator[str]:
    """The kinds share their counters of losses. A sampled block or wait stands for several."""
    lost, missing = samples_lost(stats), 0
    print()
    for name, received in (("cpu_samples", server.totals["samples"]),
                           ("fault_samples", server.totals["faults"] // FAULT_PERIOD)):
        taken, excluded = stats[f"{name}_taken"], stats[f"{name}_excluded_late"]
        print(f"{name}: {taken:,} taken, {received:,} at the server, {excluded:,} excluded.")
        missing += taken - excluded - received
        if received + excluded > taken:
            yield f"more {name} arrived than were taken"
    print(f"Samples lost, of all kinds: {lost:,}. Windows: {stats['windows']:,}. "
          f"Requests: {stats['profiles_accepted']:,} accepted, {server.failures:,} failed, "
          f"{server.repeats:,} repeated.")
    if missing > lost:
        yield "samples are unaccounted for"
    if stats["heap_objects"] != server.totals["alloc_objects"]:
        yield "the server has other allocations than the windows had"
    for sample_type, service in EXPECTED:
        if not any(it == sample_type and name.startswith(service)
                   for it, name in +server.services):
            yield f"no {sample_type} of {service} reached the server"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), default="build")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--sanitized", action="store_true",
                        help="run smolder-sanitized, and judge its reports in place of its memory")
    parser.add_argument("--by-cgroup", action="store_true",
                        help="name the load by --cgroup, so that all of it gets uprobes at once")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more for the daemon")
    parser.add_argument("--verbose", action="store_true", help="show its log and counters")
    options = parser.parse_args()
    os.environ.update(LC_ALL="C", DEBUGINFOD_URLS="", no_proxy="*")
    churn_script = Path(__file__).resolve().with_name("soak_churn.py")

    with ExitStack() as stack:
        server = stack.enter_context(FlakyServer())
        stack.callback(server.shutdown)
        namespace = stack.enter_context(load_namespace())
        cgroups = stack.enter_context(label_cgroups(namespace))
        Path("smolder.conf").write_text(SETTINGS[0])
        scope = [f"--cgroup={namespace.cgroup.path}"] if options.by_cgroup else []
        # The sanitizers' own memory would have the daemon give up what they are meant to check.
        limit = ["--memory-limit=8GiB"] if options.sanitized else []
        # The helpers have no stderr, so each process writes its reports to a file.
        Path("reports").mkdir()
        log_path = f"log_path={Path('reports/report').absolute()}"
        daemon = stack.enter_context(running_daemon(namespace, [
            "env", f"ASAN_OPTIONS=detect_leaks=1:{log_path}",
            f"UBSAN_OPTIONS=print_stacktrace=1:{log_path}",
            options.build / ("smolder-sanitized" if options.sanitized else "smolder"),
            *FLAGS, f"--url={server.url}", *scope, *limit, *options.flags]))
        stack.callback(lambda: [print(path.read_text()) for path in Path("reports").iterdir()])
        churn = namespace.cgroup.start([sys.executable, churn_script, options.build, cgroups],
                                       namespace.init)
        started = time.monotonic()
        readings = soak(daemon, options.minutes * 60)
        seconds = time.monotonic() - started
        agent_cpu = daemon.cgroup.cpu_seconds() / seconds
        load_cpu = namespace.cgroup.cpu_seconds() / seconds
        server.is_mended = True
        wait_until(lambda: len(list(daemon.state_dir.glob("windows/*.unsent"))) <= 1, "the backlog")
        stats = daemon.stop()
        faults = [*judge_levels(readings, not options.sanitized), *judge_accounts(stats, server)]
        print(f"CPU, of a core: the agent {agent_cpu:.1%}, the load {load_cpu:.1%}, "
              f"this script {time.process_time() / seconds:.1%}.")
        log = daemon.log.read_text()
        if options.verbose:
            print(log, {name: n for name, n in stats.items() if n}, file=sys.stderr)
        if churn.poll() is not None:
            faults.append("the churn ended early")
        if any(Path("reports").iterdir()) or "the parser crashed" in log or "read it died" in log:
            faults.append("a sanitizer reported a fault, or a helper crashed")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
