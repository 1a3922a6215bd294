"""Times the flame graph page on a profile of 100,000 nodes, beside a page that only parses it."""
import argparse
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Callable

from browser import Browser

Cost = tuple[float, float]  # in seconds: elapsed, and the CPU time of the whole browser
STEPS = {"Invert": "i", "Turn back": "i", "Search": "/7"}


def folded_stacks(nodes: int, functions: int = 5000, depth: int = 60) -> str:
    """A random tree, in which every node has samples of its own."""
    rng = random.Random(1)
    stacks, seen = ["main"], {"main"}
    while len(stacks) < nodes:
        # Recent nodes are likelier parents, which makes stacks as deep as real ones.
        parent = stacks[int(len(stacks) * rng.random() ** 0.3)]
        stack = f"{parent};module::Class::method_{rng.randrange(functions)}"
        if stack.count(";") < depth and stack not in seen:
            seen.add(stack)
            stacks.append(stack)
    return "".join(f"{stack} {int(rng.paretovariate(1.5))}\n" for stack in stacks)


def cost_of(browser: Browser, action: Callable[[], None]) -> Cost:
    cpu, start = browser.cpu_seconds(), time.monotonic()
    action()
    browser.await_paint()
    elapsed = time.monotonic() - start
    return elapsed, sum(now - cpu.get(pid, 0) for pid, now in browser.cpu_seconds().items())


def measure(browser: Browser, page: Path, runs: int) -> dict[str, list[Cost]]:
    bare = page.with_name("bare.html")
    bare.write_text(re.sub("<script>.*</script>", "<script>JSON.parse(data.text)</script>",
                           page.read_text(), flags=re.DOTALL))
    times: dict[str, list[Cost]] = {step: [] for step in ("Parse only", "Open", *STEPS)}
    for _ in range(runs):
        for step, path in (("Parse only", bare), ("Open", page)):
            browser.call("Page.navigate", url="about:blank")
            browser.await_paint()
            times[step].append(cost_of(browser, partial(browser.open, path)))
        for step, keys in STEPS.items():
            times[step].append(cost_of(browser, partial(browser.press, *keys)))
        if browser.reported("Runtime.exceptionThrown"):
            sys.exit(f"the page failed: {browser.reported('Runtime.exceptionThrown')}")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("needs chromium: scripts/install-deps bench")

    with tempfile.TemporaryDirectory() as directory, closing(Browser(chromium)) as browser:
        page, stacks = Path(directory, "page.html"), folded_stacks(args.nodes)
        page.with_suffix(".folded").write_text(stacks)
        subprocess.run([args.build / "smolder", "report", page.with_suffix(".folded"), "-o", page],
                       check=True)
        print(f"{args.nodes:,} nodes, {1 + stacks.count(';') / args.nodes:.0f} frames deep on "
              f"average, in a page of {page.stat().st_size / 2**20:.1f} MiB\n")
        print("| Step | Elapsed | CPU time |\n| --- | --- | --- |")
        for step, times in measure(browser, page, args.runs).items():
            elapsed, cpu = map(statistics.median, zip(*times))
            print(f"| {step} | {elapsed:.2f} s | {cpu:.2f} s |")


if __name__ == "__main__":
    main()
