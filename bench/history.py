"""Times `smolder changes` and the pages of `smolder serve` over a full day's store.

See docs/performance.md.
"""
import argparse
import os
import re
import resource
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Callable
from urllib.request import ProxyHandler, build_opener

START = 1_700_000_000  # as in make_profiles.c
PAGES = {"flame graph of the day": f"/?since={START}",
         "flame graph of one service": f"/?since={START}&service=service7",
         "comparison of its halves": f"/compare?since={START}",
         "changes": "/changes"}


def measure(name: str, act: Callable[[], object], cpu: Callable[[], float], rounds: int) -> None:
    times = []
    for _ in range(rounds):
        wall_before, cpu_before = time.monotonic(), cpu()
        act()
        times.append((time.monotonic() - wall_before, cpu() - cpu_before))
    walls, used = zip(*times)
    print(f"| {name} | {min(walls):.2f} | {min(used):.2f} |", flush=True)


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def process_cpu(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def fetch(url: str) -> None:
    with build_opener(ProxyHandler({})).open(url) as reply:
        reply.read()


def time_all(smolder: Path, store: Path, rounds: int) -> None:
    changes = [str(smolder), "changes", f"--state-dir={store}"]
    print(subprocess.run(changes, check=True, capture_output=True, text=True).stdout)
    print("| Answer | Seconds | CPU seconds |\n| --- | --- | --- |")
    measure("`smolder changes`", partial(subprocess.run, changes, check=True, capture_output=True),
            children_cpu, rounds)
    with subprocess.Popen([smolder, "serve", "--listen=0", f"--state-dir={store}"],
                          stderr=subprocess.PIPE, text=True) as server:
        try:
            found = re.search(r"http://[^/]+", server.stderr.readline() if server.stderr else "")
            assert found
            for name, path in PAGES.items():
                measure(f"`serve`: {name}", partial(fetch, found[0] + path),
                        partial(process_cpu, server.pid), rounds)
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="where the programs are")
    parser.add_argument("--windows", type=int, default=8640, help="of ten seconds each")
    parser.add_argument("--stacks", type=int, default=120, help="in each window")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--store", type=Path, help="keep the store here, and use it again")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="smolder-bench-") as directory:
        store = Path(options.store or directory)
        if not (store / "windows").exists():
            (store / "windows").mkdir(parents=True)
            subprocess.run([options.build / "make-profiles", store / "windows",
                            str(options.windows), str(options.stacks), "windows"], check=True)
        size = sum(os.path.getsize(path) for path in (store / "windows").iterdir())
        print(f"The store has {size / 2**20:.0f} MiB.")
        time_all(options.build / "smolder", store, options.rounds)


if __name__ == "__main__":
    main()
