"""Measures BPF's time for a sample of PHP, Ruby and Perl. See docs/performance.md."""
import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from overhead import Case, print_table, spread

HZ = 999


def chains(depth: int) -> list[Case]:
    """In each language, `depth` different methods that call each other, and a loop in the last."""
    links = range(depth - 1)
    php = ("class A {" + "".join(f"function f{n}() {{ $this->f{n + 1}(); }}" for n in links)
           + f"function f{depth - 1}() {{ for ($i = 0; $i < 200000000; $i++); }} }}"
           + "(new A())->f0();")
    ruby = ("class A;" + "".join(f"def f{n} = f{n + 1};" for n in links)
            + f"def f{depth - 1}; i = 0; i += 1 while i < 70_000_000; end; end; A.new.f0")
    perl = ("".join(f"sub f{n} {{ f{n + 1}() }}" for n in links)
            + f"sub f{depth - 1} {{ for (my $i = 0; $i < 25_000_000; $i++) {{ }} }} f0()")
    return [Case(f"PHP, {depth} calls", HZ, ["php", "-nr", php]),
            Case(f"Ruby, {depth} calls", HZ, ["ruby", "--disable-gems", "-e", ruby]),
            Case(f"Perl, {depth} calls", HZ, ["perl", "-e", perl])]


def sample_us(build: Path, case: Case) -> float:
    subprocess.run([build / "smolder", "--oneshot", "--config=", "--cache-dir=cache",
                    f"--frequency={case.hz}", "--lines-wait=1ms", "--stats=stats.json", "-o",
                    "out.pb.gz", "--", *case.command], check=True, capture_output=True)
    stats = json.loads(Path("stats.json").read_text())
    return float(stats["bpf_walked_ns"] / stats["bpf_walked_samples"] / 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="where the programs are")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each case")
    options = parser.parse_args()
    build, cases = options.build.resolve(), chains(5) + chains(60)
    os.environ.update(LC_ALL="C", DEBUGINFOD_URLS="")

    with tempfile.TemporaryDirectory(prefix="smolder-bench-") as directory:
        os.chdir(directory)
        for case in cases[:3]:
            sample_us(build, case)  # warms the index cache
        print_table(cases, [
            {"BPF time a sample, µs":
             spread([sample_us(build, case) for _ in range(options.rounds)], 1)} for case in cases])


if __name__ == "__main__":
    main()
