"""Runs smolder and its peers in turn against a load. See docs/performance.md."""
import argparse
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import mixed_load
from comparison import counters, emulation, judge, profilers, readers, services, tables, trial
from comparison.profilers import Profiler
from overhead import proc_text

CERTIFICATE, FIGURES, SETTING = "certificate.pem", "figures.json", "setting"
# Emulation is about this much slower, so the load's paced work takes its usual share of the CPUs.
GUEST_PACE = 0.1
BARE_SECONDS = 4


def absolute(path: str) -> Path:
    return Path(path).resolve()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=absolute, default="build", help="where the programs are")
    add("--load", choices=["mixed", "services"], default="mixed", help="see docs/performance.md")
    add("--rounds", type=int, default=3, help="runs of each profiler")
    add("--only", metavar="NAME,...", help="run just these profilers")
    add("--cold", type=int, help="seconds from a cold start; 30, or in a guest 120")
    add("--steady", type=int, default=40, help="further seconds, for each daemon")
    add("--idle", type=int, default=10, help="seconds of counting smolder's wake-ups, or 0")
    add("--smolder", type=absolute, help="in place of the one in --build")
    add("--smolder-flags", default="", help="more flags, as in --smolder-flags='--symbols none'")
    add("--perf", default="perf", help="the perf to compare with")
    add("--bpftool", default="bpftool", help="confines bcc's profile")
    add("--otel", type=absolute, help="the OpenTelemetry eBPF profiler; runs in a guest")
    add("--peer", action="append", default=[], metavar="'/PATH ARGUMENT...'",
        help="a profiler that prints folded stacks by the time SIGINT ends it; runs in a guest")
    add("--keep", type=absolute, help="a new directory for every run's output and log")
    add("--inside-guest", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.guest = bool(options.otel or options.peer)
    if options.cold is None:
        options.cold = 120 if options.guest else 30
    window = profilers.WINDOW_SECONDS
    if (options.rounds < 1 or options.cold <= window or options.steady < window or options.idle < 0
            or options.cold % window or options.steady % window or options.idle % window):
        parser.error(f"times are whole windows of {window} s: at least two for --cold and one for "
                     "--steady; --rounds is at least 1")
    if options.keep and options.keep.exists() and not options.inside_guest:
        parser.error(f"{options.keep} exists")
    options.smolder = options.smolder or options.build / "smolder"
    return options


def choose(options: argparse.Namespace) -> list[Profiler]:
    """Those that cannot be confined to the load are chosen only for a guest."""
    chosen = [profilers.smolder(options.smolder, options.smolder_flags, not options.guest)]
    if options.guest:
        chosen += [profilers.opentelemetry(options.otel)] if options.otel else []
        chosen += map(profilers.other, options.peer)
    else:
        chosen += [profilers.perf(options.perf, "fp", pages=16),
                   profilers.perf(options.perf, "dwarf", pages=128),
                   profilers.bcc(options.bpftool), profilers.bpftrace()]
    names = [each.name for each in chosen]
    wanted = options.only.split(",") if options.only else names
    if not set(wanted) <= set(names) or len(set(names)) < len(names):
        sys.exit(f"choose among distinct names; there are {', '.join(names)}")
    return [each for each in chosen if each.name in wanted]


def enter(out: Path, number: int, name: str) -> None:
    (directory := out / f"{number}-{name}").mkdir(exist_ok=True)
    os.chdir(directory)


def measure(plan: trial.Plan, profiler: Profiler, load: mixed_load.Load) -> trial.Figures:
    """A peer gets three tries, since the OpenTelemetry profiler now and then fails to start."""
    for _ in range(0 if profiler.name == tables.OURS else 2):
        try:
            return trial.measure(plan, profiler, load)
        except trial.Failure as failure:
            print(f"{failure}\ntrying again", file=sys.stderr, flush=True)
            for left in Path().iterdir():
                if left.is_dir():
                    shutil.rmtree(left)
                else:
                    left.unlink()
    return trial.measure(plan, profiler, load)


def run_rounds(options: argparse.Namespace, chosen: list[Profiler], out: Path) -> None:
    plan = trial.Plan(options.build, out / CERTIFICATE, options.cold, options.steady,
                      pace=GUEST_PACE if options.guest else 1, alone=options.guest)
    ours = [each for each in chosen if each.name == tables.OURS and not options.guest]
    figures: dict[tuple[int, str], trial.Figures] = {}
    with counters.bpf_timing(), mixed_load.running(options.build, plan.pace, options.load) as load:
        setting = mixed_load.describe(options.build, load, load.watch(BARE_SECONDS), options.load)
        (out / SETTING).write_text(f"Linux {platform.release()}. The load: {setting}.")
        for number in range(options.rounds):
            for profiler in chosen[::-1] if number % 2 else chosen:
                print(f"round {number + 1}: {profiler.name}", file=sys.stderr, flush=True)
                enter(out, number, profiler.name)
                figures[number, profiler.name] = measure(plan, profiler, load)
        for number in range(options.rounds if ours else 0):
            enter(out, number, "warm")
            os.symlink(f"../{number}-{tables.OURS}/cache", "cache")
            figures[number, tables.OURS]["first_sample_ms"] = trial.first_sample_ms(
                plan, ours[0], load)
    for number in range(options.rounds if ours and options.idle else 0):
        print(f"round {number + 1}: idle", file=sys.stderr)
        enter(out, number, "warm")
        figures[number, tables.OURS]["idle_wakeups"] = trial.idle_wakeups(
            plan, ours[0], options.idle)
    for (number, name), each in figures.items():
        (out / f"{number}-{name}" / FIGURES).write_text(json.dumps(each, indent=1))


def run_in_guest(options: argparse.Namespace, out: Path, scratch: Path) -> None:
    kernel = next(options.build.glob("guest/6.12/boot/vmlinuz-*"), None)
    if not kernel:  # before 6.4, the kernel only estimates the size of a BPF map
        sys.exit("a guest needs Linux 6.12, from `make guest-kernels`")
    here = Path(__file__).resolve()
    executables = [*mixed_load.executables(options.build, options.load), str(options.smolder),
                   str(options.build / "receiver"), *([str(options.otel)] if options.otel else []),
                   *(shlex.split(peer)[0] for peer in options.peer)]
    paths = [f"--{name}={value}" for name in ("build", "smolder", "otel")
             if (value := getattr(options, name))]
    trees = services.trees() if options.load == "services" else []
    executables += [str(path) for tree in trees for path in tree.rglob("libjvm.so")]
    emulation.run(kernel, ["python3", str(here), *sys.argv[1:], *paths, f"--inside-guest={out}"],
                  executables, [here.parent, *trees], out, scratch)


def judged(profiler: Profiler, directory: Path) -> trial.Figures:
    figures: trial.Figures = json.loads((directory / FIGURES).read_text())
    figures |= judge.shares(readers.read(profiler.format, directory))
    steady = readers.read(profiler.format, directory, figures["steady_since"])
    return figures | {"samples_per_second": figures["samples"] / figures["seconds"],
                      "whole_steady": judge.shares(steady)["whole"]}


def main() -> None:
    options = parse_options()
    chosen = choose(options)
    if options.inside_guest:
        if os.getppid() != 1 or "init=/init" not in proc_text("cmdline"):
            sys.exit("this is not the benchmark's guest")
        return run_rounds(options, chosen, Path(options.inside_guest))

    with tempfile.TemporaryDirectory(prefix="smolder-bench-") as scratch:
        (out := Path(options.keep or f"{scratch}/out")).mkdir(parents=True)
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=receiver", "-addext",
                        "subjectAltName=IP:127.0.0.1", "-keyout", out / CERTIFICATE,
                        "-out", out / CERTIFICATE], stderr=subprocess.DEVNULL, check=True)
        if options.guest:
            run_in_guest(options, out, Path(scratch))
        else:
            run_rounds(options, chosen, out)
        results = {each.name: [judged(each, out / f"{number}-{each.name}")
                               for number in range(options.rounds)] for each in chosen}
        setting = (out / SETTING).read_text()

    model = re.findall(r"model name\s*: (.*)", proc_text("cpuinfo"))[0]
    machine = "2 CPUs emulated by QEMU on" if options.guest else f"{os.cpu_count()} CPUs of"
    print(f"{machine} {model}, {setting} The median of {options.rounds} rounds, with the least and "
          f"the most in brackets.\n\n{tables.render(results, options.guest)}")


if __name__ == "__main__":
    main()
