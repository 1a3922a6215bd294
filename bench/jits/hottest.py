"""Reads profiles as counts by the innermost Java or JavaScript function."""
import gzip
import json
import re
from collections import Counter
from pathlib import Path

from comparison.readers import Message

Place = tuple[str, str, int]  # a function's name, its file and its first line


def _stacks(path: Path) -> list[tuple[list[tuple[str, Place]], int]]:
    """Of a pprof file: each frame's mapping and function, leaf first, with inlined calls."""
    profile = Message(gzip.decompress(path.read_bytes()))
    strings = [each.decode() for each in profile.blobs(6)]
    files = {each.number(1): strings[each.number(5)] for each in profile.messages(3)}
    functions = {each.number(1): (strings[each.number(2)], strings[each.number(4)], each.number(5))
                 for each in profile.messages(5)}
    frames = {each.number(1): [(files.get(each.number(2), ""), functions[line.number(1)])
                               for line in each.messages(4)] for each in profile.messages(4)}
    return [([frame for each in sample.numbers(1) for frame in frames[each]], sample.numbers(2)[0])
            for sample in profile.messages(2)]


def whole_and_named(path: Path) -> float:
    """The percentage, among the samples that have generated code or may have lost it."""
    counts: Counter[bool] = Counter()
    for frames, count in _stacks(path):
        if any(mapping.startswith(("[runtime:", "[anon")) or name == "[truncated]"
               for mapping, (name, _, _) in frames):
            counts[not any(name.startswith(("[truncated", "[runtime:", "[anon"))
                           for _, (name, _, _) in frames)] += count
    return 100 * counts[True] / counts.total()


def of_smolder(path: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for frames, count in _stacks(path):
        for mapping, (name, file, line) in frames:
            if name == "(garbage collector)":
                break
            if mapping.startswith("[runtime:") and file:
                counts[name if "jvm" in mapping else f"{file}:{line}"] += count
                break
    return counts


def of_async_profiler(path: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for stack, count in re.findall(r"^(.*) (\d+)$", path.read_text(), re.MULTILINE):
        methods = [name[:-4].replace("/", ".") for name in stack.split(";")
                   if re.search(r"_\[[ji01]\]$", name) and "$$Lambda" not in name]
        if methods:
            counts[methods[-1]] += int(count)
    return counts


def of_node(path: Path) -> Counter[str]:
    profile = json.loads(path.read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    parents = {child: node["id"] for node in nodes.values() for child in node.get("children", [])}
    counts: Counter[str] = Counter()
    for each in profile["samples"]:
        while each and not nodes[each]["callFrame"]["url"]:
            each = parents.get(each)
        if each:
            frame = nodes[each]["callFrame"]
            counts[f"{frame['url'].removeprefix('file://')}:{frame['lineNumber'] + 1}"] += 1
    return counts


def differences(ours: Counter[str], theirs: Counter[str]) -> list[tuple[float, str, float, float]]:
    """In points, for the ten hottest functions of either. The largest comes first."""
    shares = [(name, 100 * ours[name] / ours.total(), 100 * theirs[name] / theirs.total())
              for name in dict(ours.most_common(10) + theirs.most_common(10))]
    return sorted(((abs(a - b), name, a, b) for name, a, b in shares), reverse=True)
