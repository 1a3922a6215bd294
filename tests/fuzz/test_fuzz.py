"""A short run of each fuzz target, from the seeds that the build made."""
import re
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, TIMEOUT

RUNS = 300
NAMES = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.c"))


@pytest.mark.parametrize("name", NAMES)
def test_survives_mutated_input(name, tmp_path):
    target = BINARY.parent / "fuzz" / name
    run = subprocess.run([target, "-seed=1", f"-runs={RUNS}", "-print_funcs=0", tmp_path,
                          f"{target}.seeds"], cwd=tmp_path, capture_output=True, text=True,
                         errors="replace", timeout=TIMEOUT)

    assert run.returncode == 0, run.stderr[-6000:]
    assert int(re.findall(r"DONE +cov: (\d+)", run.stderr)[0]) > 20, "it never reached its parser"
