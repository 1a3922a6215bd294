"""JavaScript's frames, from a Node that was started with no flag."""
import shutil
import subprocess
from pathlib import Path

import pytest

import stacks
from harness import BINARY, HERE, need
from ladders import JAVASCRIPT, index_ahead

FETCHED = BINARY.parent / "runtimes"
RELEASES = ["system", *(pytest.param(release, marks=pytest.mark.all_jits)
                        for release in ("18", "22", "24", "26"))]
TIERS = {"all": [], "interpreter": ["--jitless"],
         "maglev": ["--maglev", "--no-turbofan"],
         "baseline": ["--sparkplug", "--always-sparkplug", "--no-opt", "--no-maglev"]}


def node_of(release):
    path = need("node") if release == "system" else FETCHED / f"nodejs-{release}/bin/node"
    return path if Path(path).exists() else pytest.skip(f"needs {path}, which micromamba fetches")


@pytest.fixture
def climb(smolder, tmp_path, stops):
    (tmp_path / "ladder.js").write_text(JAVASCRIPT.source)

    def run(node, mode, *flags):
        index_ahead(smolder, node, "-e", "0")
        return smolder.capture("--frequency=999", "--lines-wait=1ms", "--", node, *flags,
                               HERE / "programs/ladder_runner.js", tmp_path / "ladder.js",
                               stops / 1000, mode).profile
    return run


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("tier", TIERS)
def test_no_frame_is_wrong_or_skipped(climb, stops, release, tier):
    options = subprocess.check_output([node_of(release), "--v8-options"], text=True)
    flags = [flag for flag in TIERS[tier] if f" --{flag[2:].removeprefix('no-')} " in options]
    profile = climb(node_of(release), "steady", "--no-enable-lazy-source-positions", *flags)
    counts, wrong = JAVASCRIPT.judge(profile, "work")
    print(counts)

    assert wrong == []
    assert counts["lined"] > 0.9 * counts["ladder"] > stops / 3
    assert counts["good"] >= 0.99 * counts["all"]


@pytest.mark.parametrize("release", RELEASES)
def test_nor_while_code_is_moved_and_replaced(climb, stops, release):
    profile = climb(node_of(release), "churn", "--expose-gc", "--compact-on-every-full-gc")
    counts, wrong = JAVASCRIPT.judge(profile, "work")
    print(counts)

    assert wrong == []
    assert counts["ladder"] > stops / 10
    assert counts["good"] >= 0.9 * counts["all"]
    assert stacks.share(profile, lambda sample: "(garbage collector)" in sample.names
                        and "work" in sample.names) > 0.01


def test_a_worker_thread_of_a_renamed_and_stripped_node(climb, stops, tmp_path):
    subprocess.run([need("strip"), "-o", tmp_path / "service", shutil.which("node")], check=True)
    counts, wrong = JAVASCRIPT.judge(climb(tmp_path / "service", "worker"), "work")

    assert wrong == []
    assert counts["ladder"] > stops / 3 and counts["good"] >= 0.99 * counts["all"]


def test_classes_regular_expressions_and_webassembly(smolder):
    script = HERE / "programs/shop.js"
    index_ahead(smolder, need("node"), "-e", "0")
    profile = smolder.capture("--frequency=499", "--lines-wait=1ms", "--", need("node"),
                              script).profile
    lines = script.read_text().splitlines()

    def callers(leaf):
        return {next((frame.name, frame.file, lines[frame.start_line - 1].strip())
                     for frame in sample.frames if frame.file == str(script))
                for sample in profile.samples
                if leaf in sample.names and stacks.TRUNCATED not in sample.names}

    assert callers("(regular expression)") == {("größe", str(script), "größe(text) {")}
    assert callers("(WebAssembly)") == {
        ("Cart.total", str(script), "Cart.total = function () {")}
