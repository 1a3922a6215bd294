"""Includes between folders follow the layers in the architecture page, and so form no cycle."""
import re
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/internals/architecture.md").read_text()
DRAWING = re.search(r"```text layers\n(.*?)```", PAGE, re.S)
DEPTH = {folder: number for number, line in enumerate(DRAWING[1].splitlines())
         for folder in line.split()}
INCLUDES = [(path.relative_to(ROOT), Path(header))
            for folder in {name.split("/")[0] for name in DEPTH}
            for path in (ROOT / folder).rglob("*.[ch]")
            for header in re.findall(r'^#include "(\w+/.*)"', path.read_text(), re.M)]


def layer_of(path):
    return max((folder for folder in DEPTH if fnmatch(str(path), folder + "/*")), key=len)


def test_each_folder_includes_only_from_the_layers_below_it():
    assert {layer_of(path) for path, _ in INCLUDES} == DEPTH.keys()
    assert [f"{path} includes {header}" for path, header in INCLUDES
            if layer_of(path) != layer_of(header)
            and DEPTH[layer_of(header)] <= DEPTH[layer_of(path)]] == []


def test_subfolders_of_one_folder_do_not_include_each_other_both_ways():
    pairs = {(path.parts[:2], header.parts[:2]) for path, header in INCLUDES
             if len(path.parts) > 2 and len(header.parts) > 2 and path.parts[:2] != header.parts[:2]
             and layer_of(path) == layer_of(header)}

    assert pairs
    assert [pair for pair in pairs if pair[::-1] in pairs] == []
