"""CPython's frames, against the stacks that the interpreter itself reports."""
import json
import re
import subprocess
import sys
from collections import Counter

import pytest

import pythons
import stacks
from harness import BINARY, HERE, need

ROOT = HERE.parents[1]
MAPPING = "[runtime:python]"
WORK = HERE / "programs/python_work.py"
SCENES = ["plain", "callback", "generator", "coroutine", "constructor", "threads", "forked", "deep"]


@pytest.fixture(params=pythons.ALL)
def python(request):
    return pythons.path_of(request.param)


@pytest.fixture
def play(smolder, build):
    """Runs scenes of the workload. Gives the capture, and each scene's true stack."""
    def run(python, scenes, *flags, ms=200, prefix=(), kinds=("cpu",)):
        extension = build("python_extension", "-shared", "-fPIC")
        # Frames are read once the interpreter has an index, which this leaves in the cache.
        smolder.capture("--frequency=999", "--lines-wait=1ms", "--", python, "-c", "import ctypes")
        capture = smolder.capture("--frequency=1999", "--lines-wait=1ms", *flags, "--", *prefix,
                                  python, WORK, extension, ms, *scenes, kinds=kinds)
        return capture, {scene: [tuple(call) for call in stack]
                         for scene, stack in map(json.loads, capture.stdout.splitlines())}
    return run


def is_python(frame):
    return frame.mapping is not None and frame.mapping.filename == MAPPING


def calls_of(sample):
    return [(frame.name, frame.file, frame.line) for frame in stacks.user_frames(sample)
            if is_python(frame)]


def during(profile, scene):
    return [sample for sample in profile.samples if sample.labels["thread_name"] == scene]


def is_whole(sample):
    return stacks.TRUNCATED not in sample.names


def assert_nearly_all(samples, is_right):
    wrong = [sample for sample in samples if not is_right(sample)]
    print(f"{stacks.count(samples) - stacks.count(wrong)} of {stacks.count(samples)} are right")

    assert stacks.count(samples) > 100
    # A scene has its name for a moment before and after its work.
    assert stacks.count(wrong) <= max(5, 0.01 * stacks.count(samples)), (
        stacks.user_names(wrong[0]), calls_of(wrong[0]))


def assert_true_stacks(profile, truth):
    assert all(during(profile, scene) for scene in truth)
    assert_nearly_all([sample for scene in truth for sample in during(profile, scene)],
                      lambda sample: is_whole(sample)
                      and calls_of(sample) == truth[sample.labels["thread_name"]])


def outline(sample):
    """Python's frames and the extension's, in order."""
    return [frame.name.split(".")[-1] for frame in stacks.user_frames(sample)
            if is_python(frame) or frame.name.startswith("native_")]


def assert_in_true_order(profile):
    assert_nearly_all(during(profile, "callback"), lambda sample: outline(sample) == [
        "<module>", "callback", "native_call", "<lambda>", "spin"])


def test_stacks_are_the_interpreters_own(play, python):
    capture, truth = play(python, SCENES + ["calls", "too_deep", "reuse"])
    profile = capture.profile
    calls, too_deep = truth.pop("calls"), truth.pop("too_deep")
    reused = [sample for sample in profile.samples
              if re.fullmatch(r"f\d+", sample.labels["thread_name"])]

    assert len(truth) == len(SCENES) + 1
    assert_true_stacks(profile, truth)
    assert_in_true_order(profile)
    assert_nearly_all(during(profile, "without_gil"),
                      lambda sample: outline(sample)[-2:] == ["spin_without_gil", "native_spin"])
    assert_nearly_all(during(profile, "calls"), lambda sample: calls_of(sample)[:2] == calls
                      and {name for name, _, _ in calls_of(sample)[2:]} <= {"bounce"})
    assert_nearly_all(during(profile, "too_deep"), lambda sample: not is_whole(sample)
                      and calls_of(sample)[-150:] == too_deep[-150:])
    assert stacks.count(reused) > 100
    for sample in reused:
        name = sample.labels["thread_name"]
        assert calls_of(sample)[-1] == (name, f"file{name[1:]}", 1)


WORKERS = """
import os, time
def work():
    while time.process_time() < 0.03:
        pass
for _ in range(60):
    if not os.fork():
        work()
        os._exit(0)
    os.wait()
"""


def test_short_forked_workers_have_their_calls_from_their_first_sample(smolder, python):
    smolder.capture("--frequency=999", "--lines-wait=1ms", "--", python, "-c", "import ctypes")
    profile = smolder.capture("--frequency=19", "--lines-wait=1ms", "--", python, "-c",
                              WORKERS).profile
    without = [sample for sample in profile.samples if not calls_of(sample)
               and "_PyEval_EvalFrameDefault" in sample.names]

    assert profile.total("samples", within="work") >= 20
    # The sample by which the interpreter is recognised, and one from before its index was open.
    assert stacks.count(without) <= 2


def test_a_name_that_could_not_be_read_is_read_again(play):
    profile = play(need("python3"), ["unreadable"])[0].profile

    def files_during(scene):
        return {file[:7] for sample in during(profile, scene)
                for name, file, _ in calls_of(sample) if name == "hidden"}
    assert files_during("unreadable") == {""}
    assert files_during("readable") == {"/hidden"}


def test_a_copied_stack_in_a_container(play, python):
    capture, truth = play(python, ["callback", "forked"], "--unwinder=copy",
                          prefix=[need("unshare"), "--pid", "--fork", "--mount-proc"])

    assert_true_stacks(capture.profile, truth)
    assert_in_true_order(capture.profile)


@pytest.mark.parametrize("version", pythons.BUT_3_13T)
def test_a_greenlets_stack_is_whole_at_its_first_frame(play, version):
    python, prefix = pythons.path_of(version), []
    if python != need("python3"):
        prefix = [need("env"), f"PYTHONPATH={pythons.with_greenlet(python)}"]
    capture, truth = play(python, ["greenlets"], prefix=prefix)

    assert_true_stacks(capture.profile, truth)
    assert_nearly_all(during(capture.profile, "greenlet"), lambda sample: "greenlet" in
                      stacks.user_frames(sample)[0].mapping.filename and outline(sample) == [
                          "work", "native_call", "<lambda>", "spin_without_gil", "native_spin"])


@pytest.mark.parametrize("version", [pythons.fetched(f"3.{minor}") for minor in (13, 14, 15)])
def test_the_jits_code_is_part_of_its_function(play, version):
    capture, truth = play(pythons.path_of(version), ["compiled"], ms=300,
                          prefix=[need("env"), "PYTHON_JIT=1"])
    samples = during(capture.profile, "compiled")
    # Its line is 0 where the position that the interpreter has saved is stale.
    in_jit = [sample for sample in samples if calls_of(sample)[-1:] == [("compiled", str(WORK), 0)]]

    assert stacks.count(in_jit) > 0.05 * stacks.count(samples)
    assert_nearly_all(samples, lambda sample: is_whole(sample) and "[anon]" not in sample.names
                      and calls_of(sample)[:1] == truth["compiled"][:1])


def test_a_shared_library(play, build):
    program = build("python_embedded", f"-lpython3.{sys.version_info.minor}")
    capture, truth = play(program, ["callback", "generator"])

    assert_true_stacks(capture.profile, truth)
    assert_in_true_order(capture.profile)


def test_calls_survive_a_native_stack_that_stops(play):
    capture, truth = play(need("python3"), ["callback"], "--unwinder=fp")

    assert_nearly_all(during(capture.profile, "callback"),
                      lambda sample: calls_of(sample) == truth["callback"] and not is_whole(sample))


def test_damaged_and_outsized_code(play):
    capture, truth = play(need("python3"), ["damaged", "long_tables"])
    damaged, stack = during(capture.profile, "damaged"), truth["long_tables"]

    assert_nearly_all(damaged, lambda sample: is_whole(sample) and not calls_of(sample))
    assert capture.stats["interpreter_walks_discarded"] == pytest.approx(stacks.count(damaged),
                                                                         rel=0.1)
    assert_nearly_all(during(capture.profile, "long_tables"), lambda sample:
                      calls_of(sample)[-30:] == stack[-30:] and calls_of(sample)[:60]
                      == [(name, file, 0) for name, file, _ in stack[:60]])


def test_other_kinds_of_profile(play, python):
    capture, truth = play(python, ["allocate"], kinds=["cpu", "memory", "faults", "offcpu"])

    for kind, native in [("memory", "native_allocate"), ("faults", "native_touch"),
                         ("offcpu", "native_sleep")]:
        samples = [sample for sample in capture.profiles[kind].samples if native in sample.names]
        assert samples
        assert all(calls_of(sample) == truth["allocate"] for sample in samples)
        assert all(outline(sample)[-2:] == ["allocate", native] for sample in samples)


def test_a_thread_that_stays_blocked(smolder, spawn, build, python):
    """Its process never runs while it is watched."""
    target = spawn(python, WORK, build("python_extension", "-shared", "-fPIC"), 0, "blocked")
    _, truth = json.loads(bytes(target.expect('"blocked"').stdout))
    profile = smolder.capture("--duration=1500ms", "--lines-wait=1ms", "--pid", target.pid,
                              kinds=["offcpu"]).profile
    sample = max(during(profile, "blocked"), key=lambda sample: sample.values["offcpu"])

    assert is_whole(sample) and calls_of(sample) == list(map(tuple, truth))
    assert outline(sample)[-4:] == ["<lambda>", "native_call", "wait", "native_sleep"]


def assert_has_row(language, *flags):
    row = subprocess.check_output([sys.executable, ROOT / "runtimes/derive_layout.py", language,
                                   *flags], text=True)
    table = (ROOT / f"runtimes/{language}/indexer/layouts.c").read_text()

    assert "".join(row.split()).replace(",}", "}") in "".join(table.split())


def test_layouts_match_the_headers(python, build):
    include = subprocess.check_output(
        [python, "-c", "import sysconfig; print(sysconfig.get_path('include'))"], text=True).strip()
    check = build("python_layout", "-w", f"-I{ROOT}", f"-I{include}",
                  ROOT / "runtimes/python/indexer/layouts.c")

    assert subprocess.run([check], capture_output=True, text=True).stdout == ""
    if re.search(r"python3\.1[3-9]", include):
        assert_has_row("python", f"-I{include}")


@pytest.mark.parametrize("flags, reason", [
    (["-DMINOR=8"], "older than 3.9"),
    (["-DMINOR=40"], "Python 3.40 publishes its offsets in an unknown form")])
def test_an_unknown_release_keeps_native_stacks_and_says_why(smolder, build, spawn, flags, reason):
    target = spawn(build("python_unknown", *flags)).expect("ready")
    capture = smolder.capture("--frequency=499", "--pid", target.pid, "--duration=500ms")

    assert capture.stderr.count(reason) == 1
    assert stacks.share(capture.profile, lambda sample: stacks.from_main(sample)
                        == ["main", "_PyEval_EvalFrameDefault"]) > 0.9
    if "older" in reason:
        doctor = spawn(BINARY, "doctor", "--config=", "--cache-dir", smolder.cache_dir,
                       "--state-dir", smolder.state_dir, "--pid", target.pid).wait()
        assert reason in doctor.stdout.decode()


def shares(counts):
    return {key: count / sum(counts.values()) for key, count in counts.items()}


@pytest.mark.all_pythons
@pytest.mark.parametrize("python", pythons.BUT_3_13T, indirect=True)
def test_hot_functions_agree_with_py_spy(smolder, spawn, python, tmp_path):
    """Both watch one run of pycodestyle, which checks a part of the standard library."""
    target = spawn(python, "-uc", "import argparse, pycodestyle\nprint('ready')\nwhile True: "
                   "pycodestyle.StyleGuide(quiet=2).check_files([argparse.__file__])",
                   env={"PYTHONPATH": str(pythons.PEERS)}).expect("ready")
    spy = spawn(pythons.PEERS / "bin/py-spy", "record", "--rate=400", "--duration=5", "--nolineno",
                "--format=raw", "--output", tmp_path / "spy", "--pid", target.pid)
    profile = smolder.capture("--frequency=999", "--lines-wait=1ms", "--duration=5s", "--pid",
                              target.pid).profile
    assert spy.wait().status == 0, spy.stderr
    theirs = Counter()
    for name, count in re.findall(r"([^;\s]+) \([^;\n]*\) (\d+)$", (tmp_path / "spy").read_text(),
                                  re.M):
        theirs[name.split(".")[-1]] += int(count)
    ours = stacks.tally(filter(calls_of, profile.samples),
                        lambda sample: calls_of(sample)[-1][0].split(".")[-1])
    hot = {name: (shares(ours).get(name, 0), shares(theirs).get(name, 0))
           for name, _ in ours.most_common(8) + theirs.most_common(8)}
    print({name: f"{a:.1%} {b:.1%}" for name, (a, b) in hot.items()})

    assert len(hot) >= 8
    assert all(abs(a - b) < 0.04 for a, b in hot.values()), hot
