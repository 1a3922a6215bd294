"""Go's pprof and compiler take the files that smolder makes, and find the same figures in them."""
import os
import re
import shutil
import subprocess
from collections import Counter

import pytest

import offline
import pprof_file
from harness import need

SEGMENT_ALIGNMENT = 0x10000
HOT_CALL = """package main

import "time"

// Too costly to inline, unless a profile says that it is hot.
func stir(x uint) uint {
%s    return x
}

func step(x uint) uint {
    return stir(x) + 1
}

func main() {
    x := uint(1)
    for start := time.Now(); time.Since(start) < time.Second/4; {
        for i := 0; i < 100000; i++ {
            x = step(x)
        }
    }
    println(x)
}
""" % ("    x ^= x<<13 + x>>7\n" * 16)


def need_go_1_21():
    """Debian 12's is older: it has no -pgo, and its pprof misplaces what lld linked."""
    version = subprocess.check_output([need("go"), "env", "GOVERSION"], text=True)
    if int(version.split(".")[1]) < 21:
        pytest.skip("needs Go 1.21 or later")


def run_pprof(*args, **env):
    run = subprocess.run([need("go"), "tool", "pprof", *args], capture_output=True, text=True,
                         env=os.environ | env)
    assert run.returncode == 0, run.stderr
    return run.stdout


def assert_go_agrees(path, function, sample_type, unit=""):
    top = run_pprof("-top", "-nodefraction=0", f"-sample_index={sample_type}",
                    f"-unit={unit or 'minimum'}", path)
    cumulative = re.search(rf" (\d+){unit} +[\d.]+%  {function}$", top, re.MULTILINE)
    assert cumulative, top
    assert int(cumulative[1]) == pprof_file.read(path).total(sample_type, within=function) > 0


def test_a_cpu_profile_with_kernel_frames_and_labels(smolder, build):
    path = smolder.capture("--frequency=999", "--", build("in_kernel"), 150).paths["cpu"]

    assert_go_agrees(path, "read_zeroes", "samples")
    assert_go_agrees(path, "vfs_read", "samples")
    assert {"pid", "comm", "thread_name"} <= set(re.findall(r"(\w+): ", run_pprof("-tags", path)))


@pytest.mark.may_skip
def test_the_compiler_inlines_a_hot_call_and_pprof_disassembles_it(smolder, tmp_path):
    def go(*args):
        run = subprocess.run([need("go"), *args], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return run.stderr

    need_go_1_21()
    (tmp_path / "main.go").write_text(HOT_CALL)
    program = tmp_path / "hot"
    assert "inlining call to stir" not in go("build", "-gcflags=-m", "-o", program, "main.go")
    capture = smolder.capture("--frequency=999", "--", program)
    path, merged = capture.paths["cpu"], tmp_path / "merged.pb.gz"
    offline.run("merge", path, path, "-o", merged)
    ours = Counter()
    for sample in capture.profile.samples:
        if sample.frames[0].name == "main.stir":
            ours[sample.frames[0].address % SEGMENT_ALIGNMENT] += sample.values["samples"]

    assert {frame.name: frame.start_line for sample in capture.profile.samples
            for frame in sample.frames if frame.name.startswith("main.")} == {
        f"main.{line[5:9]}": number for number, line in enumerate(HOT_CALL.splitlines(), 1)
        if line.startswith("func")}
    for copies, file in enumerate((path, merged), 1):
        # For this package alone, as go build -pgo would compile the standard library again.
        assert "inlining call to stir" in go("build", f"-gcflags=-m -pgoprofile={file}",
                                             "-o", "fast", "main.go")
        listing = run_pprof("-sample_index=samples", "-nodefraction=0", "-disasm=main.stir",
                            program, file)
        shown = {int(address, 16) % SEGMENT_ALIGNMENT: int(count) for count, address
                 in re.findall(r"(?m)^ +(\d+) +\d+ +([0-9a-f]+): [A-Z]", listing)}
        assert shown == {at: copies * ours[at] for at in shown}
        # pprof leaves out a function's last byte.
        assert len(shown) > 5 and ours.keys() - shown.keys() <= {max(ours)}


@pytest.mark.may_skip
def test_a_program_that_has_moved_is_named_later(smolder, build, tmp_path):
    need_go_1_21()
    program = shutil.copy(build("chain", "-g", "-fuse-ld=lld"), smolder.directory / "app")
    path = smolder.capture("--frequency=999", "--symbols=none", "--", program, 100).paths["cpu"]
    (bins := tmp_path / "bins").mkdir()
    shutil.move(program, bins)

    for flag in ("--drop-build-ids", f"--debug-dir={bins}"):
        offline.run("merge", path, flag, "-o", tmp_path / "x.pb.gz")
        traces = run_pprof("-traces", tmp_path / "x.pb.gz", PPROF_BINARY_PATH=str(bins))
        assert re.search(r" inner\n +middle\n +outer\n", traces), traces


def test_a_heap_profile(smolder, build):
    path = smolder.capture("--heap-sample-bytes=1", "--", build("heap_mix"), 1,
                           kinds=["memory"]).paths["memory"]

    assert_go_agrees(path, "small_freed", "alloc_objects")
    assert_go_agrees(path, "medium_kept", "inuse_space", unit="B")


def test_a_profile_with_no_samples(smolder):
    path = smolder.capture("--frequency=1", "--", "true").paths["cpu"]

    assert "PeriodType: cpu nanoseconds" in run_pprof("-raw", path)


def test_stored_and_pushed_profiles(smolder, burner, server):
    daemon = smolder.daemon("--frequency=499", "--pid", burner().pid, "--url", server.url)
    daemon.wait_for_window(2)
    stored = daemon.stop().windows[1].raw_profiles["cpu"]

    for data in (stored, server.series()[1].raw_profile):
        path = smolder.new_path("profile")
        path.write_bytes(data)
        assert_go_agrees(path, "outer", "samples")
