"""Measures how much --profile offcpu slows a program that switches often. See docs/performance.md.
"""
import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

from overhead import spread

# Switches a second on one CPU; None for as many as it can do.
RATES = (50_000, 100_000, 200_000, None)
CALIBRATION_SPINS = 5000


def run(command: list[str]) -> tuple[float, float]:
    """The nanoseconds for a pass, and the switches for one."""
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    pass_ns, switches = map(float, output.split())
    return pass_ns, switches


def spins_for(program: str, rate: int) -> int:
    bare_ns, switches = run([program, "50000", "0"])
    spin_ns = (run([program, "20000", str(CALIBRATION_SPINS)])[0] - bare_ns) / CALIBRATION_SPINS
    return max(0, round((1e9 * switches / rate - bare_ns) / spin_ns))


def compare(profiler: list[str], load: list[str], rounds: int) -> str:
    plain, profiled = [], []
    for number in range(rounds):
        for with_profiler in (number % 2, 1 - number % 2):
            if with_profiler:
                profiled.append(run(profiler + load))
            else:
                plain.append(run(load))
    rate = statistics.median(1e9 * switches / pass_ns for pass_ns, switches in plain)
    pairs = list(zip(profiled, plain))
    added_ns = statistics.median((on[0] - off[0]) / off[1] for on, off in pairs)
    return (f"| {rate:,.0f} | {spread([on[0] / off[0] for on, off in pairs], 3)} "
            f"| {min(profiled)[0] / min(plain)[0]:.3f} | {added_ns:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="where the programs are")
    parser.add_argument("--rounds", type=int, default=15, help="pairs of runs at each rate")
    parser.add_argument("--seconds", type=float, default=2, help="of CPU time in each run")
    parser.add_argument("--rate", type=int, action="append", help="in place of the usual ones")
    options = parser.parse_args()
    program = str(options.build.resolve() / "ping-pong")

    print("| Switches a second | CPU time, profiled over plain | Fastest runs "
          "| Added to a switch, ns |")
    print("| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory(prefix="smolder-bench-") as directory:
        profiler = [str(options.build / "smolder"), "--config=", "--oneshot", "--profile=offcpu",
                    f"--cache-dir={directory}/cache", "-o", f"{directory}/waits.pb.gz", "--"]
        run([*profiler, program, "1000", "0"])  # warms the index cache
        for rate in options.rate or RATES:
            spins = spins_for(program, rate) if rate else 0
            load = [program, str(round((rate or 300_000) * options.seconds / 2)), str(spins)]
            print(compare(profiler, load, options.rounds), flush=True)


if __name__ == "__main__":
    main()
