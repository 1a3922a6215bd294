"""Measures what smolder costs, beside perf record and perf script. See docs/performance.md."""
import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Sequence

MIB = 1 << 20
POLL_SECONDS = 0.02
# The workload runs under a shell, which reports the CPU time to leave out of the profiler's.
WORKLOAD_SHELL = "bash"
TIMED = '"$@" >/dev/null && times >workload.times'


@dataclass
class Cost:
    cpu_seconds: float
    peak_bytes: int


@dataclass
class Round:
    smolder: Cost
    perf: Cost
    stats: dict[str, int]


@dataclass
class Case:
    name: str
    hz: int
    command: list[str]
    rounds: list[Round] = field(default_factory=list)


def proc_text(path: str) -> str:
    """Empty for a process that has gone."""
    try:
        return Path("/proc", path).read_text(errors="replace")
    except OSError:
        return ""


def number_after(key: str, text: str) -> int:
    match = re.search(rf"^{key}:\s*(\d+)", text, re.MULTILINE)
    return int(match[1]) if match else 0


def profiler_processes(pid: int) -> Iterator[int]:
    """`pid` and its descendants, without the workload's."""
    if proc_text(f"{pid}/comm").strip() != WORKLOAD_SHELL:
        yield pid
        for child in proc_text(f"{pid}/task/{pid}/children").split():
            yield from profiler_processes(int(child))


def bpf_map_bytes(pid: int) -> int:
    by_id = {}
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fdinfo"):
            info = proc_text(f"{pid}/fdinfo/{fd}")
            if map_id := number_after("map_id", info):
                by_id[map_id] = number_after("memlock", info)
    return sum(by_id.values())


def memory_bytes(pid: int) -> int:
    """Shared pages count once for each process, and mapped BPF maps twice."""
    return bpf_map_bytes(pid) + sum(1024 * number_after("VmHWM", proc_text(f"{each}/status"))
                                    for each in profiler_processes(pid))


def measure(argv: Sequence[str]) -> Cost:
    """The CPU time includes that of every descendant."""
    with open("stderr", "w+") as stderr:
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                                   stderr=stderr)
        peak = 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, memory_bytes(process.pid))
            time.sleep(POLL_SECONDS)
        _, status, usage = ended
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            stderr.seek(0)
            sys.exit(f"{' '.join(argv)} exited with {process.returncode}:\n{stderr.read()}")
    return Cost(usage.ru_utime + usage.ru_stime, peak)


def measure_profiler(argv: Sequence[str], command: Sequence[str]) -> Cost:
    cost = measure([*argv, "--", WORKLOAD_SHELL, "-c", TIMED, "workload", *command])
    for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", Path("workload.times").read_text()):
        cost.cpu_seconds -= 60 * int(minutes) + float(seconds)
    return cost


def run_smolder(binary: Path, case: Case, *flags: str) -> tuple[Cost, dict[str, int]]:
    cost = measure_profiler([str(binary), "--oneshot", "--config=", "--cache-dir=cache",
                             f"--frequency={case.hz}", "--stats=stats.json", "-o", "out.pb.gz",
                             *flags], case.command)
    stats: dict[str, int] = json.loads(Path("stats.json").read_text())
    cost.cpu_seconds += (stats["bpf_walked_ns"] + stats["bpf_copied_ns"]) / 1e9
    return cost, stats


def run_perf(perf: str, case: Case) -> Cost:
    record = measure_profiler([perf, "record", "--event=cpu-clock", f"--freq={case.hz}",
                               "--call-graph=dwarf", "--no-buildid", "--no-buildid-cache",
                               "--no-bpf-event"], case.command)
    script = measure([perf, "script", "--no-inline", "--input=perf.data"])
    Path("perf.data").unlink()
    return Cost(record.cpu_seconds + script.cpu_seconds, max(record.peak_bytes, script.peak_bytes))


def run_round(options: argparse.Namespace, case: Case, perf_first: bool) -> Round:
    perf = run_perf(options.perf, case) if perf_first else None
    smolder, stats = run_smolder(options.build / "smolder", case)
    return Round(smolder, perf or run_perf(options.perf, case), stats)


def spread(values: Sequence[float], digits: int) -> str:
    if not values:
        return "none"
    return (f"{statistics.median(values):.{digits}f} "
            f"({min(values):.{digits}f} to {max(values):.{digits}f})")


def microseconds_per_walk(case: Case) -> list[float]:
    return [each.stats["bpf_walked_ns"] / 1e3 / each.stats["bpf_walked_samples"]
            for each in case.rounds if each.stats["bpf_walked_samples"]]


def bpf_row(case: Case) -> dict[str, str]:
    def total(counter: str) -> int:
        return sum(each.stats[counter] for each in case.rounds)

    samples = max(total("cpu_samples"), 1)
    return {"BPF time a sample, µs": spread(microseconds_per_walk(case), 2),
            "Frames": f"{total('bpf_walked_frames') / max(total('bpf_walked_samples'), 1):.1f}",
            "Walked in the kernel": f"{total('cpu_samples_walked_in_kernel') / samples:.1%}",
            "Whole": f"{total('cpu_samples_whole') / samples:.1%}"}


def comparison_row(case: Case) -> dict[str, str]:
    row = {}
    for what, unit, attribute, scale in (("CPU", "ms", "cpu_seconds", 1e3),
                                         ("memory", "MiB", "peak_bytes", 1 / MIB)):
        ours = [getattr(each.smolder, attribute) * scale for each in case.rounds]
        theirs = [getattr(each.perf, attribute) * scale for each in case.rounds]
        row[f"smolder's {what}, {unit}"] = f"{statistics.median(ours):.0f}"
        row[f"perf's {what}, {unit}"] = f"{statistics.median(theirs):.0f}"
        row[f"Ratio of {what}"] = spread([a / b for a, b in zip(ours, theirs)], 2)
    return row


def print_table(cases: Sequence[Case], rows: Sequence[dict[str, str]]) -> None:
    lines = [["Workload", "Hz", *rows[0]], ["---"] * (2 + len(rows[0]))]
    lines += [[case.name, str(case.hz), *row.values()] for case, row in zip(cases, rows)]
    print("", *(f"| {' | '.join(line)} |" for line in lines), sep="\n")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="where the programs are")
    parser.add_argument("--perf", default="perf", help="the perf to compare with")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each profiler on each case")
    parser.add_argument("--seconds", type=float, default=2, help="CPU time of the deep stack")
    options = parser.parse_args()
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")
    if not options.perf:
        parser.error("there is no perf; run scripts/install-deps bench")
    options.build = options.build.resolve()
    return options


def standard_cases(build: Path, seconds: float) -> list[Case]:
    deep = [str(build / "deep-stack"), str(seconds)]
    sqlite = ["sqlite3", ":memory:", f".read '{Path(__file__).resolve().with_name('orders.sql')}'"]
    return [Case("30 frames", 999, deep), Case("30 frames", 19, deep),
            Case("sqlite3", 999, sqlite), Case("true", 999, ["true"])]


def main() -> None:
    options = parse_options()
    cases = standard_cases(options.build, options.seconds)
    os.environ.update(LC_ALL="C", DEBUGINFOD_URLS="")

    with tempfile.TemporaryDirectory(prefix="smolder-bench-") as directory:
        os.chdir(directory)
        for case in cases:
            if case.hz == 999:  # warms smolder's index cache, and the page cache for both
                run_round(options, case, perf_first=False)
        for number in range(options.rounds):
            print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
            for case in cases:
                case.rounds.append(run_round(options, case, perf_first=number % 2 == 1))

    model = re.findall(r"model name\s*: (.*)", proc_text("cpuinfo"))[0]
    perf = subprocess.check_output([options.perf, "version"], text=True).strip()
    print(f"{os.cpu_count()} CPUs ({model}), Linux {platform.release()}, {perf}. "
          f"The median of {options.rounds} rounds, with the least and the most in brackets.")
    sampled = [case for case in cases if case.name != "true"]
    print_table(sampled, [bpf_row(case) for case in sampled])
    print_table(cases, [comparison_row(case) for case in cases])


if __name__ == "__main__":
    main()
