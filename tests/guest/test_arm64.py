"""arm64's unwinder, on a CPU that signs return addresses. test_kernels.py runs there, too.

QEMU interrupts only between blocks of instructions, so tests/unit/test_arm64.c covers the insides
of prologues and epilogues.
"""
import json
import os
import subprocess
from pathlib import Path

import pytest

import guest
import pprof_file
import stacks
from harness import HERE
from stacks import TRUNCATED
from test_go import INTO_C, MAIN, assert_only_true_calls, go, whole, within
from test_go_heap import LEAK, LEAKED
from test_kernels import assert_exact_heap

pytestmark = pytest.mark.all_guests

SIGNED = "-mbranch-protection=standard"
CALLS = {
    "signed": [SIGNED, "-fomit-frame-pointer"],
    "key-b": ["-mbranch-protection=pac-ret+leaf+b-key", "-static"],
    "bare": [SIGNED, "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"],
    "stripped": ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-s"],
}
CLANG_CALLS = {"clang": "-fno-omit-frame-pointer", "clang-omit": "-fomit-frame-pointer"}
CHAIN = ["worker", "framed", "sized", "large", "leaf"]
DETOURS = {
    "nested": ["nested", "on_first", "on_second", "burn"],
    "realigned": ["realigned", "burn"],
    "last_call": ["last_call", "never_returns", "burn"],
    "emitted": ["emitted", "burn"],
    "in_vdso": ["in_vdso"],
    "through_plt": ["through_plt"],
}
GO_MODES = ("calls", "clock", "switches", "signals", "cgo")
QUERY = ("with recursive n(i) as (select 1 union all select i + 1 from n where i < 60000) "
         "select count(distinct hex(i * i)) from n")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    directory, cc = tmp_path_factory.mktemp("programs"), guest.Arm64.cc
    for name, flags in CALLS.items():
        subprocess.run([*cc, "-O2", "-pthread", *flags, "-o", directory / name,
                        Path(__file__).with_name("calls.c")], check=True)
    for name, flag in CLANG_CALLS.items():
        subprocess.run(["clang", "--target=aarch64-linux-gnu", cc[1], "-O2", "-pthread", SIGNED,
                        flag, "-o", directory / name, Path(__file__).with_name("calls.c")],
                       check=True)
    subprocess.run([*cc, "-O2", "-fno-optimize-sibling-calls", "-fno-builtin", SIGNED,
                    "-Wl,-z,lazy", "-o", directory / "detours",
                    HERE / "programs/detours.c"], check=True)
    subprocess.run([*cc, "-O2", "-pthread", "-fno-builtin", SIGNED, "-o", directory / "own_malloc",
                    *map(Path(__file__).with_name, ("work.c", "own_malloc.c"))], check=True)
    for name, cgo, flags in ("go_work", "1", "-w"), ("go_heap", "0", "-s -w"):
        subprocess.run([go(), "build", "-o", directory / name, f"-ldflags={flags}"], check=True,
                       cwd=HERE / "programs" / name,
                       env=os.environ | {"GOARCH": "arm64", "CGO_ENABLED": cgo, "CC": cc[0],
                                         "GOFLAGS": "-buildvcs=false"})
    return [*directory.iterdir(), guest.Arm64().find("sqlite3")]


@pytest.fixture(scope="module", params=guest.ARM64_SERIES)
def out(request, programs, tmp_path_factory):
    """Loading the BPF programs is slow under emulation, so each capture takes many commands."""
    commands = ([f"{name} 700" for name in CALLS | CLANG_CALLS]
                + [f"detours {way} 800" for way in DETOURS]
                + ["LD_BIND_NOT=1 detours through_plt 400"]
                + [f"go_work {mode} 1500" for mode in GO_MODES] + [f'sqlite3 :memory: "{QUERY}"'])
    script = f"""
        grep -qw paca /proc/cpuinfo
        for unwinder in perf copy auto; do
            smolder --oneshot --frequency 299 --unwinder $unwinder -o $unwinder.pb.gz \
                --stats $unwinder.json -- sh -ec '{"; ".join(commands)}'
        done
        (echo r; sleep 8) | DENSE=1 smolder --oneshot --profile memory -o go_heap.pb.gz -- go_heap
        for overhead in off 50%; do
            smolder --oneshot --profile memory --heap-mode uprobe --heap-sample-bytes 1 \
                --heap-overhead $overhead -o own-$overhead.pb.gz -- own_malloc allocate true
        done
    """
    return guest.run(guest.Kernel(request.param), script, tmp_path_factory.mktemp("guest"),
                     programs=programs, timeout_s=600)


@pytest.fixture(scope="module", params=["auto", "copy", "perf"])
def profile(request, out):
    return pprof_file.read(out / f"{request.param}.pb.gz")


def of(profile, comm):
    return [sample for sample in profile.samples if sample.labels["comm"] == comm]


def assert_mostly_whole(samples, share, least=20):
    print(stacks.tally(samples, lambda sample: ";".join(stacks.user_names(sample)[:2])
                       if TRUNCATED in sample.names else "whole"))
    assert stacks.count(whole(samples)) >= share * stacks.count(samples) > least


def test_stacks_are_walked_in_the_kernel(out):
    stats = json.loads((out / "auto.json").read_text())
    assert stats["cpu_samples_walked_in_kernel"] > stats["cpu_samples"] / 2


@pytest.mark.parametrize("comm", ["signed", "key-b", "bare", *CLANG_CALLS])
def test_calls_reach_the_threads_root(profile, comm):
    samples = [sample for sample in of(profile, comm) if stacks.user_names(sample)[-1:]
               in [[name] for name in CHAIN]]

    # perf's copy ends at a page of the stack that is just being faulted in.
    assert_mostly_whole(samples, 0.9)
    assert any("large" in sample.names for sample in samples)
    for names in map(stacks.user_names, whole(samples)):
        assert names[2:] == CHAIN[:len(names) - 2]


def test_code_that_cannot_be_read_is_truncated_and_not_wrong(profile):
    """With no names to go by, each stack must be a part of one chain of call sites."""
    samples = [sample for sample in of(profile, "stripped") if stacks.user_frames(sample)
               and stacks.user_frames(sample)[-1].name == "[stripped]"]
    callers = {tuple(frame.address for frame in stacks.user_frames(sample)[:-1])
               for sample in whole(samples)}

    assert stacks.count(samples) > 20
    assert len(callers) == len(set(map(len, callers)))


@pytest.mark.parametrize("way", DETOURS)
def test_detours(profile, way):
    chain = ["_start", "main", *DETOURS[way]]
    samples = within(profile, way)

    assert_mostly_whole(samples, 0.95)
    found = {tuple(name for name in stacks.user_names(sample) if name in chain)
             for sample in whole(samples)}
    assert tuple(chain) in found
    assert all(list(names) == chain[:len(names)] for names in found)


@pytest.mark.parametrize("place, caller", [("[vdso]", "in_vdso"), ("labs@plt", "through_plt")])
def test_code_between_libraries(profile, place, caller):
    samples = [sample for sample in of(profile, "detours")
               for leaf in stacks.user_frames(sample)[-1:]
               if leaf.mapping and place in (leaf.name, leaf.mapping.filename)]

    assert_mostly_whole(samples, 0.95, least=2)
    assert any(caller in sample.names for sample in samples)


def test_lazy_binding(profile):
    in_loader = [sample for sample in within(profile, "through_plt")
                 if "ld-linux" in stacks.user_frames(sample)[-1].mapping.filename]

    assert_mostly_whole(in_loader, 0.95)
    for names in map(stacks.user_names, whole(in_loader)):
        assert names[3:5] == ["main", "through_plt"] and names.count("through_plt") == 1


def test_a_real_program(profile):
    assert_mostly_whole(of(profile, "sqlite3"), 0.97)


def test_go(profile):
    roots = {sample.names[-1] for sample in whole(of(profile, "go_work"))}

    assert_mostly_whole(stacks.running(profile, "main.framed"), 0.95, least=5)
    assert {"runtime.goexit", "runtime.mcall"} <= roots
    for sample in within(profile, "runtime.callCgoSigaction"):
        assert sample.names.count("x_cgo_sigaction") <= 1
    assert_only_true_calls(whole(within(profile, "main.leaf") + within(profile, "main.framed")))


@pytest.mark.parametrize("profile", ["auto"], indirect=True)
def test_go_on_other_stacks(profile):
    """A copy holds only the stack that the thread is on."""
    in_vdso = [sample for sample in within(profile, "time.now")
               if stacks.user_frames(sample)[-1].mapping.filename == "[vdso]"]
    in_c = stacks.running(profile, "c_inner")

    assert_mostly_whole(of(profile, "go_work"), 0.9)
    assert_mostly_whole(in_vdso, 0.7, least=5)
    assert any(stacks.user_names(sample)[:4] == MAIN + ["main.clock"] for sample in in_vdso)
    assert_mostly_whole(in_c, 0.7)
    for names in map(stacks.user_names, whole(in_c)):
        assert names[:3] == MAIN and names[-6:] == INTO_C + ["c_outer", "c_inner"]


def test_go_heap(out):
    leaks = within(pprof_file.read(out / "go_heap.pb.gz"), "main.leak")

    assert LEAK in [sample.names for sample in leaks]
    assert sum(sample.values["inuse_space"] for sample in leaks) == pytest.approx(LEAKED, rel=0.1)


def test_an_unknown_allocator_is_probed_at_its_returns(out):
    assert_exact_heap(pprof_file.read(out / "own-off.pb.gz"))


def test_the_governor_measures_traps_and_lets_probes_run(out):
    assert pprof_file.read(out / "own-50%.pb.gz").total("alloc_objects", within="keep") > 0
