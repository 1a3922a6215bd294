"""Stacks that are more than one compiled function calling another."""
import pytest

import stacks
from harness import need
from stacks import TRUNCATED
from test_real_programs import reaches_its_root
from test_unwinding import NO_TABLES, assert_whole, by_tables, capture, only_stack

pytestmark = by_tables


def own_names(sample, program):
    return tuple(frame.name for frame in stacks.user_frames(sample) if frame.name == TRUNCATED
                 or (frame.mapping and frame.mapping.filename == str(program)))


def own_stacks(profile, program):
    samples = stacks.running(profile, "burn")
    assert stacks.count(samples) >= 100
    return stacks.tally(samples, lambda sample: own_names(sample, program))


@pytest.mark.parametrize("flags", [(), ("-g", *NO_TABLES)], ids=["eh_frame", "debug_frame"])
@pytest.mark.parametrize("way", [("realigned",), ("last_call", "never_returns"), ("jumped",)],
                         ids=lambda way: way[0])
def test_exact_stack(smolder, build, unwinder, flags, way):
    profile = capture(smolder, unwinder, build("detours", *flags), way[0], 200).profile

    assert_whole(only_stack(profile, "burn"), "main", *way, "burn")


def test_nested_signals(smolder, build, unwinder):
    program = build("detours")
    found = own_stacks(capture(smolder, unwinder, program, "nested", 200).profile, program)

    assert set(found) == {("_start", "main", "nested", "on_first", "on_second", "burn")}


def test_an_alternate_stack_is_whole_in_the_kernel_and_marked_in_a_copy(smolder, build, unwinder):
    program, whole = build("detours"), ("_start", "main", "alternate", "on_second", "burn")
    ms = 1000 if unwinder == "auto" else 200
    found = own_stacks(capture(smolder, unwinder, program, "alternate", ms).profile, program)

    assert set(found) <= {whole, (TRUNCATED, "on_second", "burn")}
    assert unwinder == "copy" or found[whole] > 0


def test_a_coroutine_does_not_borrow_its_makers_frames(smolder, build, unwinder):
    program = build("detours")
    found = own_stacks(capture(smolder, unwinder, program, "coroutine", 200).profile, program)

    assert set(found) == {(TRUNCATED, "burn")}


def test_emitted_code_with_a_frame_pointer_between_frames_without(smolder, build, unwinder):
    stack = only_stack(capture(smolder, unwinder, build("detours"), "emitted", 200).profile, "burn")

    assert_whole(stack, "main", "emitted", stack[-2], "burn")


@pytest.mark.parametrize("way, env, place", [
    ("in_vdso", {}, "[vdso]"), ("in_plt", {}, "labs@plt"),
    ("through_plt", {"LD_BIND_NOT": "1"}, "ld-linux"),
], ids=["vdso", "plt", "lazy-binding"])
def test_code_between_libraries(smolder, build, unwinder, way, env, place):
    program = build("detours", "-Wl,-z,lazy")
    profile = smolder.capture("--frequency=1999", "--unwinder", unwinder, "--", program, way, 400,
                              env=env).profile

    there = [sample for sample in profile.samples for leaf in stacks.user_frames(sample)[-1:]
             if place in leaf.name or (leaf.mapping and place in leaf.mapping.filename)]
    right = [sample for sample in there
             if own_names(sample, program)[:3] == ("_start", "main", way)]
    assert stacks.count(right) >= max(5, 0.98 * stacks.count(there))


def whole_share(profile):
    share = stacks.share(profile, reaches_its_root)
    print(f"whole: {share:.2%} of {profile.total('samples')}")
    return share


def test_the_loaders_start_up(smolder, unwinder):
    script = 'for i in $(seq 150); do "$0" / >/dev/null; done'
    profile = smolder.capture("--frequency=1999", "--unwinder", unwinder, "--", "sh", "-c", script,
                              need("ls")).profile

    assert whole_share(profile) > 0.97


@pytest.mark.parametrize("algorithm", ["aes-128-gcm", "chacha20-poly1305", "sha256"])
def test_openssls_assembly(smolder, unwinder, algorithm):
    profile = capture(smolder, unwinder, need("openssl"), "speed", "-seconds", 1, "-bytes", 8192,
                      "-evp", algorithm).profile

    assert whole_share(profile) > 0.97
