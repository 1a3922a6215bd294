"""Measures how much each heap profiler slows its target. See docs/performance.md."""
import argparse
import math
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Sequence

from overhead import spread

Wrapper = Callable[[Sequence[str]], list[str]]
LIBC = "/lib/x86_64-linux-gnu/libc.so.6"
LOOP, PYTHON, STALLED = "malloc-loop", "python", "stalled"
QUOTA_US, PERIOD_US = 25_000, 100_000


@dataclass
class Tool:
    name: str
    wrap: Wrapper
    baseline: str = "bare"
    preload: str = ""
    loop_seconds: int = 1
    is_slow: bool = False  # so far from bare that one round will do
    only: str = ""  # the one workload that it is for

    @property
    def is_governed(self) -> bool:
        return "governed" in self.name


def prefixed(*prefix: str) -> Wrapper:
    return lambda argv: [*prefix, *argv]


def under_bpftrace(argv: Sequence[str]) -> list[str]:
    """bpftrace probes every user of a file, so the workload gets a copy of libc to itself."""
    Path("own").mkdir(exist_ok=True)
    libc = Path(shutil.copy(LIBC, "own")).resolve()
    Path("run.sh").write_text(f"LD_LIBRARY_PATH={libc.parent} exec {shlex.join(argv)}\n")
    return ["bpftrace", "-q", "-e", f"uprobe:{libc}:malloc {{ @[ustack] = sum(arg0); }}",
            "-c", "/bin/sh run.sh"]


@contextmanager
def cgroup_with_quota() -> Iterator[Path]:
    root = Path("/sys/fs/cgroup")
    is_v1 = (root / "cpu/cpu.cfs_quota_us").exists()
    path = (root / "cpu" if is_v1 else root) / f"smolder-bench-{os.getpid()}"
    path.mkdir()
    try:
        (path / ("cpu.cfs_period_us" if is_v1 else "cpu.max")).write_text(
            str(PERIOD_US) if is_v1 else f"{QUOTA_US} {PERIOD_US}")
        if is_v1:
            (path / "cpu.cfs_quota_us").write_text(str(QUOTA_US))
        yield path
    finally:
        path.rmdir()


def all_tools(build: Path, cgroup: Path) -> list[Tool]:
    smolder = (str(build / "smolder"), "--oneshot", "--config=", "--cache-dir=cache",
               "--profile=memory", "-o", "out.pb.gz")
    limited = "sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(cgroup)
    peers = "env", f"PYTHONPATH={build}/heap-peers"
    return [Tool("bare", prefixed()),
            Tool("smolder, preload", prefixed(*smolder, "--heap-mode=preload", "--")),
            Tool("smolder, governed uprobes", prefixed(*smolder, "--heap-mode=uprobe", "--"),
                 loop_seconds=10),
            Tool("smolder, governed uprobes, quota of 250m",
                 prefixed(*smolder, "--heap-mode=uprobe", "--", *limited), loop_seconds=10,
                 only=LOOP),
            Tool("memray", lambda argv: [*peers, *argv, "memray"], only=PYTHON),
            Tool("memray, with small objects", lambda argv: [*peers, *argv, "memray-objects"],
                 only=PYTHON, is_slow=True),
            Tool("jemalloc", prefixed(), baseline="jemalloc", preload="libjemalloc.so.2"),
            Tool("jemalloc's profiler", prefixed("env", "MALLOC_CONF=prof:true"),
                 baseline="jemalloc", preload="libjemalloc.so.2"),
            Tool("heaptrack", prefixed("heaptrack", "-o", "heaptrack-data"), is_slow=True),
            Tool("bpftrace", under_bpftrace, is_slow=True)]


def all_workloads(build: Path) -> dict[str, list[str]]:
    def ask_compiler(flag: str) -> str:
        return subprocess.check_output(["g++", flag], text=True).strip()

    orders = Path(__file__).resolve().with_name("orders.sql")
    Path("regex.cc").write_text(
        '#include <regex>\nint f() { return regex_match("", std::regex("a")); }')
    return {LOOP: [str(build / LOOP)],
            PYTHON: [sys.executable, "-B", str(orders.with_name("python_allocs.py"))],
            "sqlite3": ["sqlite3", ":memory:", f".read '{orders}'"],
            "cc1plus": [ask_compiler("-print-prog-name=cc1plus"), "-quiet", "-O2", "-D_GNU_SOURCE",
                        "-imultiarch", ask_compiler("-print-multiarch"), "regex.cc"]}


def measure(tool: Tool, name: str, argv: list[str], build: Path) -> float:
    """The target's CPU time: nanoseconds a pair for the loop, and seconds for the others."""
    result = Path("pairs" if name == LOOP else "stopwatch")
    result.unlink(missing_ok=True)
    env = os.environ | {"LD_PRELOAD": f"{build}/stopwatch.so {tool.preload}",
                        "STOPWATCH_PROGRAM": name, "DEBUGINFOD_URLS": ""}
    run = subprocess.run(tool.wrap([*argv, str(tool.loop_seconds)] if name == LOOP else argv),
                         env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                         stderr=subprocess.PIPE, text=True)
    if not result.exists():
        print(f"{name} did not finish under {tool.name}:\n{run.stderr}", file=sys.stderr)
        return math.nan
    return float(result.read_text())


def cell(tool: Tool, name: str, results: dict[tuple[str, str], list[float]]) -> str:
    own, baseline = results[tool.name, name], results[tool.baseline, name]
    if not own:
        return ""
    if any(map(math.isnan, own + baseline)):
        return "did not finish"
    if tool.name == tool.baseline:
        return spread(own, 1) + " ns" if name == LOOP else spread(own, 2) + " s"
    ratio = spread([a / b for a, b in zip(own, baseline)], 3 if max(own) < 2 * max(baseline) else 1)
    if name == LOOP and tool.is_governed:
        return f"{spread([100 * share for share in results[tool.name, STALLED]], 1)}% in traps"
    added = statistics.median(a - b for a, b in zip(own, baseline))
    return f"×{ratio}, {added:+.1f} ns" if name == LOOP else f"×{ratio}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="where the programs are")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each tool on each workload")
    parser.add_argument("--without", nargs="*", default=[], help="tools and workloads to leave out")
    options = parser.parse_args()
    build = options.build.resolve()
    results = defaultdict[tuple[str, str], list[float]](list)

    with (tempfile.TemporaryDirectory(prefix="smolder-bench-") as directory,
          cgroup_with_quota() as cgroup):
        os.chdir(directory)
        tools = [tool for tool in all_tools(build, cgroup)
                 if not any(word in tool.name for word in options.without)]
        workloads = {name: argv for name, argv in all_workloads(build).items()
                     if name not in options.without}
        for name, argv in workloads.items():
            measure(tools[1], name, argv, build)  # warms the page cache, and smolder's own
        for number in range(options.rounds):
            print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
            for name, argv in workloads.items():
                for tool in reversed(tools) if number % 2 else tools:
                    if (number == 0 or not tool.is_slow) and tool.only in ("", name):
                        results[tool.name, name].append(measure(tool, name, argv, build))
                        if name == LOOP:
                            results[tool.name, STALLED].append(float(Path(STALLED).read_text()))
    lines = [["", *workloads], ["---"] * (1 + len(workloads))]
    lines += [[tool.name, *(cell(tool, name, results) for name in workloads)] for tool in tools]
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n")


if __name__ == "__main__":
    main()
