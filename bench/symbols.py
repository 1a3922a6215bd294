"""Compares smolder's names, inlined frames and lines with llvm-symbolizer's, and their cost."""
import argparse
import bisect
import itertools
import os
import random
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

Frames = list[tuple[str, str]]  # innermost first: the name, and "file:line"


@dataclass
class Cost:
    names_ms: float
    all_ms: float
    peak_mib: float


def output_of(*argv: str | Path, stdin: str = "") -> str:
    return subprocess.run(argv, input=stdin, check=True, text=True, errors="replace",
                          stdout=subprocess.PIPE).stdout


def debug_file_of(binary: Path, debug_dir: Path) -> Path:
    for line in output_of("readelf", "--notes", binary).splitlines():
        if "Build ID:" in line:
            build_id = line.split()[-1]
            path = debug_dir / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
            if path.exists():
                return path
    return binary


def functions_of(debug_file: Path) -> dict[tuple[int, int], set[str]]:
    """The aliases of each function, by its address and size."""
    functions: dict[tuple[int, int], set[str]] = {}
    for line in output_of("llvm-readelf", "--syms", debug_file).splitlines():
        fields = line.split()
        if len(fields) >= 8 and fields[3] in ("FUNC", "IFUNC") and fields[6] != "UND":
            where = int(fields[1], 16), int(fields[2], 0)
            functions.setdefault(where, set()).add(fields[7].split("@")[0])
    return functions


def load_bias(binary: Path) -> int:
    """The address of its code, less its file offset."""
    for line in output_of("readelf", "--wide", "--segments", binary).splitlines():
        fields = line.split()
        if fields[:1] == ["LOAD"] and "E" in fields[6:]:
            return int(fields[2], 16) - int(fields[1], 16)
    raise SystemExit(f"{binary} has no code")


def pair_up(words: list[str]) -> Frames:
    """Paths are cut to their last part: the two tools join relative directories differently."""
    return [(name, os.path.basename(place).replace("??", ""))
            for name, place in zip(words[::2], words[1::2])]


def ask_smolder(args: argparse.Namespace, stage: str, cache: str, binary: Path,
                offsets: list[int]) -> tuple[list[Frames], Cost]:
    *lines, cost = output_of(args.build / "name-offsets", stage, cache, args.debug_dir, binary,
                             stdin="".join(f"{at:x}\n" for at in offsets)).splitlines()
    names_ms, all_ms, peak_kib = map(float, cost.split())
    return [pair_up(line.split("\t")) for line in lines], Cost(names_ms, all_ms, peak_kib / 1024)


def ask_llvm(debug_file: Path, addresses: list[int]) -> tuple[list[Frames], Cost]:
    with tempfile.TemporaryFile("w+") as questions, tempfile.TemporaryFile("w+") as answers:
        questions.writelines(f"{address:#x}\n" for address in addresses)
        questions.seek(0)
        start = time.monotonic()
        child = subprocess.Popen(["llvm-symbolizer", "--no-demangle", f"--obj={debug_file}"],
                                 stdin=questions, stdout=answers, stderr=subprocess.DEVNULL)
        peak_kib = os.wait4(child.pid, 0)[2].ru_maxrss
        elapsed_ms = (time.monotonic() - start) * 1000
        answers.seek(0)
        groups = [group.splitlines() for group in answers.read().strip().split("\n\n")]
    for group in groups:
        group[1::2] = [place.rpartition(":")[0] for place in group[1::2]]  # without the column
    return [pair_up(group) for group in groups], Cost(0, elapsed_ms, peak_kib / 1024)


def same_names(ours: Frames, theirs: Frames, aliases: set[str]) -> bool:
    if not ours or [name for name, _ in ours[:-1]] != [name for name, _ in theirs[:-1]]:
        return False
    outermost = {ours[-1][0], theirs[-1][0].split("@")[0]}
    return len(outermost) == 1 or outermost <= aliases


def same_lines(ours: Frames, theirs: Frames) -> bool:
    """Where there is no line, llvm-symbolizer guesses a file from the symbol table."""
    return len(ours) == len(theirs) and all(
        a == b or (a.endswith(":0") and b.endswith(":0")) for (_, a), (_, b) in zip(ours, theirs))


def measure(args: argparse.Namespace, binary: Path) -> None:
    debug_file = debug_file_of(binary, args.debug_dir)
    functions = functions_of(debug_file)
    spans = sorted(functions)
    ends = list(itertools.accumulate(size for _, size in spans))
    picks = [(spans[i], spans[i][0] + ends[i] - 1 - byte)
             for byte in sorted(random.Random(1).choices(range(ends[-1]), k=args.addresses))
             for i in [bisect.bisect_right(ends, byte)]]
    bias = load_bias(binary)
    with tempfile.TemporaryDirectory() as cache:
        _, names = ask_smolder(args, "names", cache, binary, [])
        ours, lines = ask_smolder(args, "lines", cache, binary, [at - bias for _, at in picks])
        _, warm = ask_smolder(args, "lines", cache, binary, [])
        cache_mib = sum(path.stat().st_size for path in Path(cache).glob("*.index")) / 2**20
    theirs, llvm = ask_llvm(debug_file, [at for _, at in picks])

    all_names = set().union(*functions.values())
    named = placed = shown = no_function = 0
    for (span, address), a, b in zip(picks, ours, theirs, strict=True):
        verdicts = same_names(a, b, functions[span]), same_lines(a, b)
        named += verdicts[0]
        placed += all(verdicts)
        # llvm-symbolizer can take a marker that GCC's LTO leaves in .debug_info for a function.
        if not verdicts[0] and b[-1][0] not in all_names and same_lines(a, b):
            no_function += same_names(a, b[:-1] + a[-1:], set())
        if not all(verdicts) and shown < args.show:
            print(f"  {address:#x}\n    smolder {a}\n    llvm    {b}")
            shown += 1
    print(f"{binary.name}: of {len(picks)} addresses, {sum(len(b) > 1 for b in theirs)} inlined; "
          f"names and inlines agree on {named / len(picks):.3%}, "
          f"files and lines too on {placed / len(picks):.3%}; "
          f"{no_function} differ only in that llvm-symbolizer names no function symbol\n"
          f"  names {names.names_ms:.0f} ms, {names.peak_mib:.0f} MiB; "
          f"lines {lines.all_ms:.0f} ms, {lines.peak_mib:.0f} MiB; "
          f"both, warm {warm.all_ms:.0f} ms; indexes {cache_mib:.1f} MiB; "
          f"llvm-symbolizer {llvm.all_ms:.0f} ms, {llvm.peak_mib:.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--debug-dir", type=Path, default=Path("/usr/lib/debug"))
    parser.add_argument("--addresses", type=int, default=100_000, help="for each file")
    parser.add_argument("--show", type=int, default=0, help="print this many disagreements")
    parser.add_argument("binaries", type=Path, nargs="+")
    args = parser.parse_args()
    for binary in args.binaries:
        measure(args, binary)


if __name__ == "__main__":
    main()
