"""Includes between folders follow the layers in docs/architecture.md, and so form no cycle."""
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_each_folder_includes_only_from_the_layers_below_it():
    drawing = re.search(r"```text layers\n(.*?)```", (ROOT / "docs/architecture.md").read_text(),
                        re.S)[1]
    depth = {folder: number for number, line in enumerate(drawing.splitlines())
             for folder in line.split()}
    includes = [(path.relative_to(ROOT), Path(header))
                for folder in depth for path in (ROOT / folder).rglob("*.[ch]")
                for header in re.findall(r'^#include "(\w+/.*)"', path.read_text(), re.M)]
    crossings = [(path, header) for path, header in includes if path.parts[0] != header.parts[0]]

    assert {path.parts[0] for path, _ in includes} == depth.keys()
    assert [f"{path} includes {header}" for path, header in crossings
            if depth.get(header.parts[0], -1) <= depth[path.parts[0]]] == []
