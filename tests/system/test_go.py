"""Stripped Go programs. TEST_GO names a toolchain other than the one on PATH."""
import functools
import os
import subprocess

import pytest

import stacks
from harness import FOREVER_MS, HERE, need

SOURCE = HERE / "programs/go_work"
LINKS = {  # cgo, and flags
    "static": ("0", "-ldflags=-s -w"),
    "pie": ("0", "-buildmode=pie", "-ldflags=-s -w"),
    "with symbols": ("0",),
    "cgo": ("1", "-ldflags=-w -linkmode=external"),
    "external pie": ("1", "-buildmode=pie", "-ldflags=-s -w -linkmode=external"),
    "lld pie": ("1", "-buildmode=pie",
                "-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld"),
}
MAIN = ["runtime.goexit", "runtime.main", "main.main"]
CALLS = ["main.calls", "main.inlinedOuter", "main.inlinedInner", "main.framed", "main.leaf"]
INTO_C = ["main.intoC", "main._Cfunc_c_outer", "runtime.cgocall", "runtime.asmcgocall"]


def go():
    return os.environ.get("TEST_GO") or need("go")


@functools.cache
def frames_its_stack_switches():
    version = subprocess.check_output([go(), "env", "GOVERSION"], text=True)
    return int(version.split(".")[1]) >= 21


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    @functools.cache
    def build(link):
        cgo, *flags = LINKS[link]
        path = tmp_path_factory.mktemp("go") / "work"
        subprocess.run([go(), "build", "-o", path, *flags], cwd=SOURCE, check=True,
                       env=os.environ | {"CGO_ENABLED": cgo, "GOFLAGS": "-buildvcs=false"})
        return path
    return build


@pytest.fixture
def profile_of(smolder, program):
    def capture(link, mode, ms=400, *flags):
        smolder.capture("--", program(link), mode, 30)  # so that the index is ready
        return smolder.capture("--frequency=1999", *flags, "--", program(link), mode, ms).profile
    return capture


def within(profile, name):
    return [sample for sample in profile.samples if name in sample.names]


def whole(samples):
    return [sample for sample in samples if stacks.TRUNCATED not in sample.names]


def line_of(comment):
    lines = (SOURCE / "main.go").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(comment))


def assert_only_true_calls(samples, above=MAIN):
    """Each stack is a part of the one chain, up to where the runtime takes over."""
    for sample in samples:
        names = stacks.user_names(sample)
        ours = [name for name in names[len(above):] if name.startswith("main.")]
        assert names[:len(above)] == above and ours == CALLS[:len(ours)], names


@pytest.mark.parametrize("link", LINKS)
def test_names_lines_and_inlined_calls(profile_of, link):
    profile = profile_of(link, "calls")
    in_leaf = stacks.running(profile, "main.leaf")

    assert stacks.count(in_leaf) > 10
    for name in ("main.framed", "main.leaf"):
        assert_only_true_calls(stacks.running(profile, name))
    for sample in in_leaf:
        frames = stacks.user_frames(sample)[-5:-2]
        assert [(frame.line, frame.inlined) for frame in frames] == [
            (line_of("in calls"), False), (line_of("in inlinedOuter"), True),
            (line_of("in inlinedInner"), True)]
        assert {frame.file for frame in frames} == {str(SOURCE / "main.go")}


def test_the_vdso_is_called_on_another_stack(profile_of):
    samples = [sample for sample in profile_of("static", "clock").samples if "time.now" in
               sample.names and stacks.user_frames(sample)[-1].mapping.filename == "[vdso]"]

    assert stacks.count(whole(samples)) > 0.8 * stacks.count(samples) > 50
    for sample in whole(samples):
        assert stacks.user_names(sample)[:5] == MAIN + ["main.clock", "time.Now"]


def test_the_scheduler_and_the_collector_end_at_true_roots(profile_of):
    profile = profile_of("static", "switches", 600)
    roots = stacks.tally(whole(profile.samples), lambda sample: sample.names[-1])
    in_go = {name for name in roots if name.startswith("runtime.")}

    assert {"runtime.goexit", "runtime.mcall", "runtime.morestack"} <= in_go
    assert in_go <= {"runtime.goexit", "runtime.mcall", "runtime.morestack", "runtime.mstart",
                     "runtime.rt0_go", "runtime.clone"}
    if frames_its_stack_switches():
        assert whole(within(profile, "runtime.systemstack"))
        assert sum(roots.values()) > 0.9 * profile.total("samples")


def test_signal_handlers_and_preemption(profile_of):
    profile = profile_of("static", "many-signals", 1200)
    on_main = whole(within(profile, "main.calls"))

    assert_only_true_calls(on_main)
    assert any("runtime.sigtramp" in sample.names for sample in on_main)
    assert not any(sample.names[-1] == "runtime.sigtramp" for sample in profile.samples)


@pytest.mark.parametrize("mode, function", [("cgo", "c_inner"), ("callback", "main.leaf")])
def test_calls_between_go_and_c(profile_of, mode, function):
    samples = stacks.running(profile_of("cgo", mode), function)

    assert stacks.count(whole(samples)) > 0.8 * stacks.count(samples) > 8
    for sample in whole(samples):
        names = stacks.user_names(sample)
        at = names.index("main.intoC")
        assert names[:3] == MAIN and names[at:at + 4] == INTO_C and "c_outer" in names[at + 4:]


def test_a_callback_may_move_the_stack_that_called_c(profile_of):
    samples = stacks.running(profile_of("cgo", "moved"), "main.leaf")

    assert stacks.count(whole(samples)) > 0.8 * stacks.count(samples) > 10
    for sample in whole(samples):
        names = stacks.user_names(sample)
        assert names[:2] == ["runtime.goexit", "main.onNewStack.func1"] and names[3:7] == INTO_C


@pytest.mark.parametrize("link, mode, function", [
    ("static", "clock", "time.now"), ("cgo", "cgo", "c_inner"), ("cgo", "callback", "main.leaf")])
def test_a_copied_stack_follows_each_switch(profile_of, link, mode, function):
    # At the others' rate, the ring would hold only a few hundredths of a second of these copies.
    samples = within(profile_of(link, mode, 1200, "--unwinder=copy", "--frequency=499"), function)

    assert stacks.count(whole(samples)) > 0.95 * stacks.count(samples) > 8
    assert all(stacks.user_names(sample)[:3] == MAIN for sample in whole(samples))


def test_a_switch_that_finds_the_ring_full_is_counted_as_that(smolder, spawn, program):
    smolder.capture("--", program("static"), "clock", 30)  # so that the index is ready
    target = spawn(program("static"), "clock", FOREVER_MS)
    running = smolder.start_capture("--frequency=999", "--unwinder=copy", "--pid", target.pid,
                                    terminal=True).wait_until_recording()
    running.process.pause()
    target.await_cpu(1)
    stats = running.resume_and_finish().stats

    assert stats["cpu_samples_truncated_no_room"] > 0
    assert stats["cpu_samples_truncated_no_rule"] <= 10
    assert stats["cpu_samples_walked_in_kernel"] <= 10
