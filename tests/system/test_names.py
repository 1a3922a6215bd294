"""--demangle and --symbols."""
import re

import pytest

import stacks
from test_go_pprof import need_go_1_21, run_pprof

GENERIC = "main.(*List[...]).Push"
TRAP = "_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1c"
RAW = ["$s3App5StoreC4loadyyF", "_ZN3app4scan17h0123456789abcdefE", "_ZN5store5CacheIiE6lookupEPKc"]


@pytest.mark.parametrize("flags, names", [
    ([], ["App.Store.load", "app::scan", "store::Cache::lookup"]),
    (["--demangle=full"], ["App.Store.load", "app::scan::h0123456789abcdef",
                           "store::Cache<int>::lookup(char const*)"]),
    (["--demangle=none"], RAW),
])
def test_demangling(smolder, build, flags, names):
    capture = smolder.capture("--frequency=999", *flags, "--", build("mangled", cc="clang"))
    sample = stacks.running(capture.profile, names[-1])[0]

    assert stacks.from_main(sample) == ["main", GENERIC, TRAP, *names]
    assert [frame.system_name for frame in stacks.user_frames(sample)[-3:]] == RAW
    if names != RAW:
        shown = re.findall(r".*%  (.*)", run_pprof("-top", capture.paths["cpu"]))
        assert {GENERIC, *names} <= set(shown)
        assert capture.stderr.count(f"demangle {TRAP}") == 1


@pytest.mark.may_skip
@pytest.mark.parametrize("flags", [("-pie",), ("-no-pie",), ("-pie", "-fuse-ld=lld"),
                                   ("-no-pie", "-fuse-ld=lld")], ids=" ".join)
def test_pprof_resolves_addresses_later(smolder, build, flags):
    if "-fuse-ld=lld" in flags:
        need_go_1_21()
    program = build("chain", "-g", *flags)
    capture = smolder.capture("--frequency=999", "--symbols=none", "--", program, 200)
    mapping = capture.profile.mappings[0]

    assert mapping.filename == str(program) and mapping.build_id and not mapping.has_functions
    assert "inner" not in capture.profile.strings
    traces = run_pprof("-traces", capture.paths["cpu"])
    assert re.search(r" inner\n +middle\n +outer\n", traces), traces


def test_kernel_frames_keep_their_names_without_symbols(smolder, build):
    profile = smolder.capture("--frequency=999", "--symbols=none", "--", build("in_kernel"),
                              150).profile

    assert profile.total("samples", within="vfs_read") > 0
