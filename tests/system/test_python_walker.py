"""The walker's own source, on a process stopped at random points, against CPython's own dump."""
import os
import re
import subprocess
from collections import Counter

import pytest

import pythons
from harness import BINARY, HERE

STOPS = 2500
LOAD = HERE / "programs/python_stops.py"
# For up to 20 instructions of a call, CPython's list leads to dead frames, and its dump shows them.
# So it dumps each stack again, once it is past those.
LATER = {"LATER_STEPS": "40"}


def dumped(text):
    """It prints no class, and a line of ??? or -1 for none."""
    calls = re.findall(r'^  File "(.*)", line (\S+) in (.*)', text, re.M)
    return [(name, file, int(line) if line.isdigit() else 0) for file, line, name in calls
            if (name, file) != ("__init__", "__init__")]


def parse(stop):
    """Our calls, CPython's, and its later ones, leaf first."""
    ours = [(name.split(".")[-1], file, int(line))
            for line, name, file in re.findall(r"^call\t(\d+)\t(.*)\t(.*)", stop, re.M)]
    return ours, *map(dumped, stop.split("\nlater\n"))


def verdict(ours, theirs, later):
    if not ours:
        return "discarded"
    # CPython's dump gives up at some frames of its own making.
    if not theirs or theirs[-1][:2] != ("<module>", str(LOAD)):
        if ours[:len(theirs)] == theirs:
            return "unknown"
    elif ours == theirs:
        return "same"
    # A call that is being linked in may be left out, as it has yet to begin.
    return "not begun" if ours in (theirs[1:], later[1:]) else "wrong"


@pytest.mark.parametrize("load", ["ordinary", "recycled"])
@pytest.mark.parametrize("version", pythons.ALL)
def test_no_frame_is_wrong(version, load):
    output = subprocess.check_output(
        [BINARY.with_name("walker-check"), str(STOPS), pythons.path_of(version), LOAD, load],
        text=True, errors="replace", timeout=120, env=os.environ | LATER)
    stops = [parse(stop) for stop in re.split("(?m)^stop\n", output)[1:]
             if not stop.endswith("\ndied\n")]
    verdicts = Counter(verdict(*stop) for stop in stops)
    print(dict(verdicts))

    assert [stop for stop in stops if verdict(*stop) == "wrong"] == []
    assert verdicts["discarded"] + verdicts["not begun"] <= 0.01 * STOPS
    assert verdicts["same"] >= 0.7 * STOPS
    assert len({tuple(ours) for ours, *_ in stops}) > 100
