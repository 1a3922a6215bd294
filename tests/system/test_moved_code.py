"""Code that runs from somewhere other than a plain mapping of its own file."""
import pytest

import stacks
from harness import FOREVER_MS, need

OFTEN = "--frequency=999"


def whole_share(profile, *names):
    return stacks.share(profile, lambda sample: stacks.user_names(sample)[:1] == ["_start"]
                        and tuple(stacks.from_main(sample))[:len(names)] == names)


@pytest.mark.parametrize("flags", [("-pie",), ("-no-pie",), ("-no-pie", "-fuse-ld=lld")],
                         ids=" ".join)
def test_text_that_was_moved_to_huge_pages_before_we_came(smolder, spawn, build, flags):
    target = spawn(build("huge_text", *flags), FOREVER_MS, "same").expect("ready")
    profile = smolder.capture(OFTEN, "--duration=300ms", "--pid", target.pid).profile

    assert whole_share(profile, "main", "outer", "inner") == 1


@pytest.mark.parametrize("unwinder", ["auto", "perf"])
def test_text_that_is_moved_while_we_watch(smolder, build, unwinder):
    smolder.unwinder = unwinder
    profile = smolder.capture(OFTEN, "--", build("huge_text"), 400, "same").profile

    assert whole_share(profile, "main", "outer", "inner") > 0.95


def test_a_copy_that_differs_from_the_file_does_not_get_its_names(smolder, build):
    profile = smolder.capture(OFTEN, "--", build("huge_text"), 400, "changed").profile

    assert profile.total("samples", within="inner") == 0
    assert profile.total("samples", within="[anon]") > 300


def test_node_on_large_pages(smolder):
    script = "for (let i = 0; i < 40000; i++) JSON.parse(JSON.stringify(process.versions))"
    profile = smolder.capture(OFTEN, "--lines-wait=1ms", "--", need("node"), "--use-largepages=on",
                              "-e", script).profile

    assert stacks.share(profile, lambda sample: stacks.user_names(sample)[-1:] == ["[anon]"]) < 0.2
