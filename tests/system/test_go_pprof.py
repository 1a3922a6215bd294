"""Go's pprof reads each kind of file that smolder makes, and finds the same figures in it."""
import re
import subprocess

import pprof_file
from harness import need


def run_pprof(*args):
    run = subprocess.run([need("go"), "tool", "pprof", *args], capture_output=True, text=True)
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
