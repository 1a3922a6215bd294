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
from pathlib import Path

from browser import Browser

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


def time_open(browser: Browser, page: Path) -> float:
    browser.call("Page.navigate", url="about:blank")
    browser.await_paint()
    browser.open(page)
    return float(browser.evaluate("performance.now()"))


def time_keys(browser: Browser, keys: str) -> float:
    start = time.monotonic()
    browser.press(*keys)
    browser.await_paint()
    return 1000 * (time.monotonic() - start)


def measure(browser: Browser, page: Path, runs: int) -> dict[str, list[float]]:
    bare = page.with_name("bare.html")
    bare.write_text(re.sub("<script>.*</script>", "<script>JSON.parse(data.text)</script>",
                           page.read_text(), flags=re.DOTALL))
    times: dict[str, list[float]] = {step: [] for step in ("Parse only", "Open", *STEPS)}
    for _ in range(runs):
        times["Parse only"].append(time_open(browser, bare))
        times["Open"].append(time_open(browser, page))
        for step, keys in STEPS.items():
            times[step].append(time_keys(browser, keys))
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
        print("| Step | Median, ms | Slowest, ms |\n| --- | --- | --- |")
        for step, times in measure(browser, page, args.runs).items():
            print(f"| {step} | {statistics.median(times):.0f} | {max(times):.0f} |")


if __name__ == "__main__":
    main()
