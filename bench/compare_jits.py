"""Profiles real Java and Node applications, beside their own profilers. See docs/performance.md."""
import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter, defaultdict
from pathlib import Path

from jits import applications, hottest
from jits.applications import Application
from overhead import Case, print_table, spread

HZ = 999
AGENT = "linux-x64/libasyncProfiler.so"


def peer_flags(app: Application) -> list[str]:
    if app.runtime == "node":
        return ["--cpu-prof", "--cpu-prof-name=peer"]
    return [f"-agentpath:{Path(AGENT).resolve()}=start,interval=1ms,collapsed,ann,quiet,file=peer"]


def peer_counts(app: Application) -> Counter[str]:
    return (hottest.of_node if app.runtime == "node" else hottest.of_async_profiler)(Path("peer"))


def cpu_seconds(app: Application, flags: list[str], smolder: Path | None = None) -> float:
    """The application's. Its shell waits while smolder starts."""
    with subprocess.Popen(["sh", "-c", 'read go; exec "$@"', "sh", *app.command(*flags)], bufsize=0,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as process:
        assert process.stdin
        profiler = smolder and subprocess.Popen(
            [smolder, "--oneshot", "--config=", f"--pid={process.pid}", f"--frequency={HZ}",
             "--duration=10m", "--cache-dir=cache", "--stats=stats.json", "--lines-wait=1ms", "-o",
             "ours"], stderr=subprocess.PIPE)
        time.sleep(1 if profiler else 0)
        cpus = os.sched_getaffinity(0)
        # node --cpu-prof goes by the wall clock, so it would count the client's turns on its CPU.
        if app.requests and app.runtime == "node" and len(cpus) > 1:
            os.sched_setaffinity(process.pid, cpus - {min(cpus)})
            os.sched_setaffinity(0, {min(cpus)})
        process.stdin.close()
        try:
            app.drive(process)
        finally:
            os.sched_setaffinity(0, cpus)
            if app.requests:
                process.terminate()
        usage = os.wait4(process.pid, 0)[2]
    if profiler:
        log = profiler.communicate()[1]
        if profiler.returncode:
            sys.exit(log.decode())
    return float(usage.ru_utime + usage.ru_stime)


def measure(app: Application, smolder: Path, figures: dict[str, list[float]]) -> None:
    bare, peer = cpu_seconds(app, []), cpu_seconds(app, peer_flags(app))
    ours = cpu_seconds(app, [], smolder)
    stats = json.loads(Path("stats.json").read_text())
    figures["Whole and named, %"].append(hottest.whole_and_named(Path("ours")))
    figures["BPF time a sample, µs"].append(
        stats["bpf_walked_ns"] / stats["bpf_walked_samples"] / 1e3)
    figures["Frames"].append(stats["bpf_walked_frames"] / stats["bpf_walked_samples"])
    figures["Slowdown, %"].append(100 * (ours / bare - 1))
    figures["The peer's, %"].append(100 * (peer / bare - 1))
    alone = hottest.differences(hottest.of_smolder(Path("ours")), peer_counts(app))
    cpu_seconds(app, peer_flags(app), smolder)
    together = hottest.differences(hottest.of_smolder(Path("ours")), peer_counts(app))
    for heading, found in ("Largest difference, in one run", together), ("In two runs", alone):
        figures[heading].append(found[0][0])
        print(app.name, *(f"{name} {a:.1f} {b:.1f};" for _, name, a, b in found[:3]),
              file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="where the programs are")
    parser.add_argument("--async-profiler", type=Path, required=True, help="its jar")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each application")
    parser.add_argument("--only", default="", help="one application's name")
    options = parser.parse_args()
    smolder, jar = options.build.resolve() / "smolder", options.async_profiler.resolve()
    os.environ["DEBUGINFOD_URLS"] = ""
    cases, rows = [], []

    with tempfile.TemporaryDirectory(prefix="smolder-bench-") as directory:
        os.chdir(directory)
        zipfile.ZipFile(jar).extract(AGENT)
        for app in applications.prepare():
            if options.only not in app.name:
                continue
            figures: dict[str, list[float]] = defaultdict(list)
            cpu_seconds(Application("", app.runtime, ["--help"]), [], smolder)  # fills the cache
            for _ in range(options.rounds):
                measure(app, smolder, figures)
            cases.append(Case(app.name, HZ, app.command()))
            rows.append({heading: spread(values, 1) for heading, values in figures.items()})
    print_table(cases, rows)


if __name__ == "__main__":
    main()
