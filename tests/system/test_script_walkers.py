"""The walkers of PHP, Ruby and Perl, on a process stopped at random, against its own view."""
import os
import re
import subprocess
from collections import Counter

import pytest

import interpreters
from harness import BINARY

STOPS = int(os.environ.get("TEST_STOPS", 400))
# Each stop forks, so the process needs a while to get past its page faults.
GAP = {"MAX_GAP_US": "1500"}
COLLECTOR = "[garbage collection]"


def calls(stop, whose):
    """Leaf first."""
    return [(name, file, int(line)) for line, name, file
            in re.findall(rf"^{whose}\t(-?\d+)\t(.*)\t(.*)", stop, re.M)]


def php_views(ours, theirs, has_jit):
    """PHP gives each function with the place that called it, and no position for the innermost."""
    names = ["{eval}" if name == "eval" else name for name, _, _ in theirs] + ["{main}"]
    places = [call[1:] for call in ours[:1] + theirs]
    return ours, [(name, *place) for name, place in zip(names, places)]


def perl_views(ours, theirs, has_jit):
    names = [name for name, _, _ in theirs[1:]] + ["(main)"]
    return ours, [(name, *call[1:]) for name, call in zip(names, theirs)]


def ruby_views(ours, theirs, has_jit):
    """Its interface for profilers names a block by its method. Unlike its backtraces, it has the
    dummy frame at the root, and repeats a method in C for a block in C that it has passed."""
    def plain(call):
        name = re.sub(r"^(.* in )?(#<.*>.*?[#.])?", "", call[0])
        return name, *call[1:]
    if theirs and theirs[-1][::2] == ("<main>", 0):
        theirs = theirs[:-1]
    ours, kept = list(map(plain, ours)), []
    for call in map(plain, reversed(theirs)):
        if call[1] or call not in kept or ours[::-1][len(kept):][:1] == [call]:
            kept.append(call)
    # Under a JIT the innermost position is stale, so either may give it no line.
    if has_jit and ours and len(ours) == len(kept) and not (ours[0][2] and kept[-1][2]):
        ours[0], kept[-1] = (*ours[0][:2], 0), (*kept[-1][:2], 0)
    return ours, kept[::-1]


VIEWS = {"php": php_views, "perl": perl_views, "ruby": ruby_views}


def verdict(interpreter, stop):
    ours, theirs = calls(stop, "call"), calls(stop, "them")
    is_collecting = bool(ours) and ours[0][0] == COLLECTOR
    if "\nend\n" not in "\n" + stop:
        return "unknown"
    if is_collecting or "collecting\n" in stop:
        return "collecting" if is_collecting and "collecting\n" in stop else "wrong"
    ours, theirs = VIEWS[interpreter.language](ours, theirs, bool(interpreter.jit))
    if ours == theirs:
        return "same"
    if not ours:
        return "discarded"
    # Ruby passes over a frame in which its JIT has yet to save a position.
    if interpreter.language == "ruby" and interpreter.jit and ours[1:] == theirs and not ours[0][2]:
        return "unknown"
    # A call that has yet to begin, or has ended, may be left out.
    return "not running" if ours == theirs[1:] else "wrong"


@pytest.mark.parametrize("load", ["ordinary", "recycled"])
@pytest.mark.parametrize("interpreter", interpreters.releases() + interpreters.COMPILERS)
def test_no_frame_is_wrong(build, interpreter, load):
    output = subprocess.check_output(
        [BINARY.with_name("walker-check"), str(STOPS), *interpreter.command(build, "stops"), load],
        text=True, errors="replace", timeout=300, env=os.environ | GAP)
    stops = output.split("stop\n")[1:]  # a dump that crashed may have left half a line
    verdicts = Counter(verdict(interpreter, stop) for stop in stops)
    print(interpreter, load, dict(verdicts))

    assert [stop for stop in stops if verdict(interpreter, stop) == "wrong"] == []
    assert verdicts["discarded"] <= 0.01 * STOPS
    assert verdicts["same"] + verdicts["collecting"] >= 0.7 * STOPS
    assert len({tuple(calls(stop, "call")) for stop in stops}) > 30
