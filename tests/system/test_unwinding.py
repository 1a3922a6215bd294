"""Programs whose stacks are known exactly."""
import pytest

import stacks
from stacks import TRUNCATED

CHAIN = ("main", "outer", "middle", "inner")
NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
FRAME_POINTERS = ("-fno-omit-frame-pointer",)
MAX_FRAMES = 512

by_tables = pytest.mark.parametrize("unwinder", ["auto", "copy"])


def capture(smolder, unwinder, *command):
    return smolder.capture("--frequency=999", "--unwinder", unwinder, "--", *command)


def only_stack(profile, leaf):
    """The one user stack under `leaf`, which must be where the time went."""
    samples = stacks.running(profile, leaf)
    assert stacks.count(samples) >= max(100, 0.8 * profile.total("samples"))
    found = stacks.tally(samples, lambda sample: tuple(stacks.user_names(sample)))
    assert len(found) == 1, found
    return next(iter(found))


def assert_whole(stack, *ending):
    assert stack[0] == "_start"
    assert stack[stack.index("main"):] == ending
    assert stack.index("main") <= 3


@by_tables
@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_exact_stack_without_frame_pointers(smolder, build, unwinder, cc):
    result = capture(smolder, unwinder, build("chain", cc=cc), 400)

    assert_whole(only_stack(result.profile, "inner"), *CHAIN)
    in_kernel = result.stats["cpu_samples_walked_in_kernel"] / result.stats["cpu_samples"]
    assert (in_kernel > 0.1) == (unwinder == "auto")


@by_tables
def test_500_frames_are_whole(smolder, build, unwinder):
    profile = capture(smolder, unwinder, build("deep"), 500, 400).profile

    assert_whole(only_stack(profile, "bottom"), "main", *["descend"] * 500, "bottom")


@pytest.mark.parametrize("unwinder", ["auto", "copy", "fp"])
def test_600_frames_keep_the_innermost_and_say_so(smolder, build, unwinder):
    flags = FRAME_POINTERS if unwinder == "fp" else ()
    result = capture(smolder, unwinder, build("deep", *flags), 600, 400)

    expected = (TRUNCATED, *["descend"] * (MAX_FRAMES - 1), "bottom")
    assert only_stack(result.profile, "bottom") == expected
    too_deep = result.stats["cpu_samples_truncated_too_deep"]
    assert too_deep >= result.profile.total("samples", within="bottom")
    assert f"{too_deep} CPU samples cut short at the depth limit" in result.stderr


@by_tables
def test_a_sample_in_a_system_call_has_both_stacks(smolder, build, unwinder):
    profile = capture(smolder, unwinder, build("in_kernel"), 400).profile

    assert_whole(only_stack(profile, "syscall"), "main", "outer", "read_zeroes", "syscall")
    assert stacks.share(profile, lambda sample: "vfs_read" in sample.names) > 0.7
    for sample in profile.samples:
        sides = [frame.is_kernel for frame in sample.frames]
        assert sides == sorted(sides, reverse=True), "kernel frames come above user frames"
        for frame in sample.frames:
            assert frame.is_kernel or frame.name != "vfs_read"


@by_tables
def test_a_signal_handler_leads_back_to_what_it_interrupted(smolder, build, unwinder):
    stack = only_stack(capture(smolder, unwinder, build("handler"), 300).profile, "on_signal")

    assert stack[0] == "_start"
    assert stack[stack.index("main"):][:2] == ("main", "outer")


@by_tables
def test_a_thread_reaches_its_own_root(smolder, build, unwinder):
    profile = capture(smolder, unwinder, build("threads", "-static"), 150, "a", "b").profile

    stack = only_stack(profile, "worker")
    assert "clone" in stack[0]
    assert stack[1:] == ("start_thread", "named_thread", "worker")


def test_the_frame_pointer_unwinder_follows_frame_pointers(smolder, build):
    result = capture(smolder, "fp", build("chain", *FRAME_POINTERS), 300)

    assert only_stack(result.profile, "inner")[-4:] == CHAIN
    assert result.stats["unwind_table_loads"] == 0


def test_the_frame_pointer_unwinder_does_not_use_tables(smolder, build):
    profile = capture(smolder, "fp", build("deep"), 20, 300).profile

    assert profile.total("samples", leaf="bottom") > 100
    assert profile.total("samples", within="descend") == 0


@by_tables
def test_frame_pointers_bridge_a_file_with_no_table(smolder, build, unwinder):
    profile = capture(smolder, unwinder, build("chain", *NO_TABLES, *FRAME_POINTERS), 300).profile

    assert_whole(only_stack(profile, "inner"), *CHAIN)


@by_tables
@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_with_neither_the_instructions_give_the_stack(smolder, build, unwinder, flags):
    profile = capture(smolder, unwinder, build("deep", *NO_TABLES, *flags), 20, 300).profile

    assert_whole(only_stack(profile, "bottom"), "main", *["descend"] * 20, "bottom")


@by_tables
def test_a_musl_thread_reaches_its_own_root(smolder, build, unwinder):
    program = build("threads", "-static", cc="musl-gcc")
    stack = only_stack(capture(smolder, unwinder, program, 150, "a", "b").profile, "worker")

    assert stack[0] != TRUNCATED
    assert stack[1:] == ("start", "named_thread", "worker")
