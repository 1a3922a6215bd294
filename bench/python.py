"""Measures the cost of Python's frames, beside py-spy. See docs/performance.md."""
import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from overhead import Case, print_table, spread

# Each runs as `python -c TIMED+WORK`, and leaves its own wall time in a file.
TIMED = """
import atexit, time
start = time.monotonic()
atexit.register(lambda: open("seconds", "w").write(str(time.monotonic() - start)))
"""
DEEP = "".join(f"def f{n}(): f{n + 1}()\n" for n in range(28)) + """
def f28():
    for _ in range(100_000_000): pass
f0()
"""
REAL = """
import argparse, inspect, pycodestyle, typing
files = [module.__file__ for module in (argparse, inspect, typing)]
pycodestyle.StyleGuide(quiet=2).check_files(files * 4)
"""


def seconds(*argv: str) -> float:
    Path("seconds").unlink(missing_ok=True)
    # py-spy can fail as its target exits, so the target's own report is what counts.
    done = subprocess.run(argv, capture_output=True, text=True)
    if not Path("seconds").exists():
        sys.exit(f"{argv[0]} failed:\n{done.stderr}")
    return float(Path("seconds").read_text())


def profilers(build: Path, hz: int) -> dict[str, list[str]]:
    spy = [str(build / "python-peers/bin/py-spy"), "record", f"--rate={hz}", "--format=raw",
           "--output=spy.txt"]
    return {"bare": [],
            "smolder": [str(build / "smolder"), "--oneshot", "--config=", "--cache-dir=cache",
                        f"--frequency={hz}", "--lines-wait=1ms", "--stats=stats.json", "-o",
                        "out.pb.gz", "--"],
            "py-spy": [*spy, "--"],
            "py-spy --native": [*spy, "--native", "--"],
            "py-spy --nonblocking": [*spy, "--nonblocking", "--"]}


def compare(build: Path, case: Case, rounds: int) -> dict[str, str]:
    tools = profilers(build, case.hz)
    times: dict[str, list[float]] = {name: [] for name in tools}
    sample_us = []
    for number in range(rounds):
        for name in list(tools)[::-1] if number % 2 else tools:
            times[name].append(seconds(*tools[name], *case.command))
        stats = json.loads(Path("stats.json").read_text())
        sample_us.append(stats["bpf_walked_ns"] / stats["bpf_walked_samples"] / 1e3)
    bare = times.pop("bare")
    return {"BPF time a sample, µs": spread(sample_us, 1),
            "Bare, s": f"{statistics.median(bare):.2f}",
            **{name: "×" + spread([a / b for a, b in zip(values, bare)], 3)
               for name, values in times.items()}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="where the programs are")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each tool on each case")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to profile")
    options = parser.parse_args()
    build, python = options.build.resolve(), os.path.abspath(options.python)
    cases = [Case(name, hz, [python, "-c", TIMED + work])
             for name, hz, work in [("30 calls", 99, DEEP), ("pycodestyle", 99, REAL),
                                    ("pycodestyle", 999, REAL)]]
    os.environ.update(LC_ALL="C", DEBUGINFOD_URLS="", PYTHONPATH=str(build / "python-peers"))

    with tempfile.TemporaryDirectory(prefix="smolder-bench-") as directory:
        os.chdir(directory)
        seconds(*profilers(build, 999)["smolder"], *cases[1].command)  # warms the index cache
        print_table(cases, [compare(build, case, options.rounds) for case in cases])


if __name__ == "__main__":
    main()
