"""smolder report and merge beside go tool pprof: CPU time, elapsed time and peak memory."""
import argparse
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# A name, how many files, and how many distinct samples in each.
INPUTS = [("an hour of windows", 360, 300), ("two hours", 720, 300),
          ("250,000 samples", 1, 250_000), ("a million samples", 1, 1_000_000)]
FEW_STACKS, SCALE = 30_000, 33


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    mib: float


def measure(argv: list[str]) -> Cost:
    start = time.monotonic()
    child = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{argv[:3]} failed")
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(cost.seconds for cost in costs),
                statistics.median(cost.cpu_seconds for cost in costs),
                statistics.median(cost.mib for cost in costs))


def compare(name: str, ours: list[str], theirs: list[str], rounds: int) -> None:
    pairs = [(measure(ours), measure(theirs)) for _ in range(rounds)]
    a, b = median([pair[0] for pair in pairs]), median([pair[1] for pair in pairs])
    print(f"| {name} | {a.seconds:.2f} s, {a.mib:.0f} MiB | {b.seconds:.2f} s, {b.mib:.0f} MiB "
          f"| {b.seconds / a.seconds:.1f} | {b.cpu_seconds / a.cpu_seconds:.1f} "
          f"| {a.mib / b.mib:.2f} |", flush=True)


def folded_stack(shape: str, number: int) -> str:
    if shape == "new names":
        return f"main;f{number // 1000};g{number // 30};h{number} 1\n"
    names = [f"f{number * factor % 20_011}" for factor in range(1, 12)]
    return f"main;t{number // 20_011};{';'.join(names)} 1\n"


def show_scaling(smolder: str, rounds: int) -> None:
    print(f"\n| Folded stacks | {FEW_STACKS:,} | {SCALE} times as many | Times the CPU time |")
    print("| --- | --- | --- | --- |")
    for shape in ("recurring names", "new names"):
        times = []
        for count in (FEW_STACKS, FEW_STACKS * SCALE):
            with tempfile.NamedTemporaryFile("w") as file:
                file.writelines(folded_stack(shape, number) for number in range(count))
                file.flush()
                costs = [measure([smolder, "report", file.name]) for _ in range(rounds)]
            times.append(median(costs).cpu_seconds)
        print(f"| {shape} | {times[0]:.3f} s | {times[1]:.2f} s | {times[1] / times[0]:.0f} |",
              flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    smolder = str(args.build / "smolder")
    # The tool itself, so that the go command's own start is not counted.
    pprof = [subprocess.check_output(["go", "tool", "-n", "pprof"], text=True).strip(),
             "-symbolize=none"]

    print("| | smolder | pprof | Times faster | In CPU time | Share of the memory |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, count, samples in INPUTS:
        with tempfile.TemporaryDirectory() as work:
            subprocess.run([args.build / "make-profiles", work, str(count), str(samples)],
                           check=True)
            files = sorted(map(str, Path(work).iterdir()))
            compare(f"`report`, {name}", [smolder, "report", *files],
                    [*pprof, "-top", "-nodecount=20", *files], args.rounds)
            compare(f"`merge`, {name}", [smolder, "merge", *files], [*pprof, "-proto", *files],
                    args.rounds)
    show_scaling(smolder, max(args.rounds, 5))


if __name__ == "__main__":
    main()
