"""The `runtime` label, and choosing processes by it."""
import os
import subprocess

import pytest

from harness import need

SPIN_IN_GO = "package main\nfunc main() { println(\"ready\"); for {} }\n"


@pytest.fixture
def pids(spawn, build, burner, tmp_path):
    """By runtime. Those that have no telling name are known by their contents."""
    (tmp_path / "spin.go").write_text(SPIN_IN_GO)
    subprocess.run([need("go"), "build", "-ldflags=-s -w -buildid=", "spin.go"], cwd=tmp_path,
                   check=True, env=os.environ | {"GOFLAGS": "", "CGO_ENABLED": "0"})
    library = build("plugin", "-shared", "-fPIC", "-DNAME=unused")
    (tmp_path / "libruby.so.3.1").write_bytes(library.read_bytes())
    targets = {"go": spawn(tmp_path / "spin"),
               "python": spawn(need("python3"), "-uc", "print('ready')\nwhile True: pass"),
               "node": spawn(need("node"), "-e", "fs.writeSync(1, 'ready'); for (;;);"),
               "ruby": spawn(build("chain"), 300_000,
                             env={"LD_PRELOAD": str(tmp_path / "libruby.so.3.1")}),
               "native": burner()}
    return {runtime: target.expect("ready").pid for runtime, target in targets.items()}


def test_each_process_has_its_runtime_unless_that_is_excluded(smolder, pids):
    scope = [f"--pid={pid}" for pid in pids.values()]
    capture = smolder.capture("--frequency=499", "--duration=500ms", "--lines-wait=1ms",
                              "--exclude=runtime=node", *scope)

    assert {(sample.labels["runtime"], sample.labels["pid"]) for sample in capture.profile.samples
            } == {item for item in pids.items() if item[0] != "node"}
    assert capture.stats["samples_excluded"] > 0
