"""The walker's own source, on a process stopped at random points, against CPython's own dump."""
import re
import subprocess
from collections import Counter

import pytest

import pythons
from harness import BINARY, HERE

STOPS = 2500
LOAD = HERE / "programs/python_stops.py"
MOST_DUMPED = 100


def parse(stop):
    """Our calls and CPython's, leaf first. It prints no class, and a line of ??? or -1 for none."""
    ours = [(name.split(".")[-1], file, int(line))
            for line, name, file in re.findall(r"^call\t(\d+)\t(.*)\t(.*)", stop, re.M)]
    theirs = [(name, file, int(line) if line.isdigit() else 0)
              for file, line, name in re.findall(r'^  File "(.*)", line (\S+) in (.*)', stop, re.M)]
    return ours, [call for call in theirs if call[:2] != ("__init__", "__init__")]


def verdict(ours, theirs):
    if not ours:
        return "discarded"
    # CPython's dump gives up at some frames of its own making, and circles in a half-linked one.
    if not theirs or theirs[-1][:2] != ("<module>", str(LOAD)):
        is_circle = len(theirs) == MOST_DUMPED
        return "unknown" if is_circle or ours[:len(theirs)] == theirs else "wrong"
    # A call that is being linked in may be left out, as it has yet to begin.
    return "same" if ours == theirs else "not begun" if ours == theirs[1:] else "wrong"


@pytest.mark.parametrize("load", ["ordinary", "recycled"])
@pytest.mark.parametrize("version", pythons.ALL)
def test_no_frame_is_wrong(version, load):
    output = subprocess.check_output(
        [BINARY.with_name("walker-check"), str(STOPS), pythons.path_of(version), LOAD, load],
        text=True, errors="replace", timeout=120)
    stops = [parse(stop) for stop in re.split("(?m)^stop\n", output)[1:]
             if not stop.endswith("\ndied\n")]
    verdicts = Counter(verdict(*stop) for stop in stops)
    print(dict(verdicts))

    assert [stop for stop in stops if verdict(*stop) == "wrong"] == []
    assert verdicts["discarded"] + verdicts["not begun"] <= 0.01 * STOPS
    assert verdicts["same"] >= 0.7 * STOPS
    assert len({tuple(ours) for ours, _ in stops}) > 100
