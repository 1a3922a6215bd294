"""Measures the path without BPF beside the one with it. See docs/performance.md."""
import argparse
import os
import statistics
import tempfile
from pathlib import Path

from overhead import Case, print_table, run_smolder, spread, standard_cases

UNWINDERS = ("auto", "perf")


def compare(binary: Path, case: Case, rounds: int) -> dict[str, str]:
    cpu_ms: dict[str, list[float]] = {unwinder: [] for unwinder in UNWINDERS}
    taken = whole = 0
    for number in range(rounds):
        for unwinder in UNWINDERS[::-1] if number % 2 else UNWINDERS:
            cost, stats = run_smolder(binary, case, f"--unwinder={unwinder}")
            cpu_ms[unwinder].append(cost.cpu_seconds * 1e3)
            if unwinder == "perf":
                taken += stats["cpu_samples_taken"]
                whole += stats["cpu_samples_whole"]
    bpf, perf = cpu_ms["auto"], cpu_ms["perf"]
    return {"CPU with BPF, ms": f"{statistics.median(bpf):.0f}",
            "CPU without, ms": f"{statistics.median(perf):.0f}",
            "Ratio": spread([a / b for a, b in zip(perf, bpf)], 2),
            "Whole without": f"{whole / taken:.1%}" if taken > 100 else "too few samples"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="where the programs are")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each path on each case")
    options = parser.parse_args()
    build = options.build.resolve()
    cases = standard_cases(build, 2)
    os.environ.update(LC_ALL="C", DEBUGINFOD_URLS="")

    with tempfile.TemporaryDirectory(prefix="smolder-bench-") as directory:
        os.chdir(directory)
        for case in cases[1:3]:  # warms the index cache
            run_smolder(build / "smolder", case)
        print_table(cases, [compare(build / "smolder", case, options.rounds) for case in cases])


if __name__ == "__main__":
    main()
