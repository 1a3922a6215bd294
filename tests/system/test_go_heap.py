"""Go's heap, from its runtime's records. TEST_GO names a toolchain other than the one on PATH."""
import functools
import gzip
import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import pprof_file
import stacks
import window_file
from harness import HERE, wait_until
from test_go import LINKS, go
from test_heap_production import whole_namespace

TYPES = ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")
MIB = 1 << 20
LEAKED, CHURNED = 64 * MIB, 256 * MIB  # in each round
LEAK = ["main.inlinedInner", "main.inlinedOuter", "main.leak", "main.main", "runtime.main",
        "runtime.goexit"]
DENSE = {"DENSE": "1"}  # a sample for each 16 KiB, so that estimates err by under 1%


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    @functools.cache
    def build(link="static", *more):
        cgo, *flags = LINKS[link]
        path = tmp_path_factory.mktemp("go") / "heap"
        subprocess.run([go(), "build", "-o", path, *flags, *more], cwd=HERE / "programs/go_heap",
                       check=True,
                       env=os.environ | {"CGO_ENABLED": cgo, "GOFLAGS": "-buildvcs=false"})
        return path
    return build


def run(smolder, orders, *args, **options):
    running = smolder.start_capture(*args, kinds=["memory"], **options)
    running.process.stdin.write(orders)
    running.process.stdin.close()
    return running.finish()


def order(target, letter):
    done = target.stdout.count(b"done")
    target.stdin.write(letter)
    target.expect(f"done {done + 1}\n")


def own_figures(path):
    """By type and by function on top, from Go's own profile, which pprof_file is too strict for."""
    raw = pprof_file.RawProfile.FromString(gzip.decompress(Path(path).read_bytes()))
    names = {function.id: raw.string_table[function.name].decode() for function in raw.function}
    tops = {location.id: names[location.line[0].function_id] for location in raw.location}
    figures = {name: Counter() for name in TYPES}
    for sample in raw.sample:
        for name, value in zip(TYPES, sample.value):
            figures[name][tops[sample.location_id[0]]] += value
    return figures


@pytest.mark.parametrize("link", ["static", "pie", "external pie"])
@pytest.mark.timed
def test_a_command_agrees_with_its_own_profile(smolder, program, tmp_path, link):
    result = run(smolder, b"rxr", "--", program(link), tmp_path / "own")
    profile, own = result.profile, own_figures(tmp_path / "own")

    for name in TYPES:
        for function in ("main.inlinedInner", "main.churn", "main.join"):
            assert profile.total(name, leaf=function) == pytest.approx(own[name][function], abs=2)
    # Ours also has what it took to write the other.
    for name in ("alloc_space", "inuse_space"):
        assert profile.total(name) == pytest.approx(sum(own[name].values()), abs=10 * MIB)
    assert profile.total("inuse_space", leaf=LEAK[0]) == pytest.approx(2 * LEAKED, rel=0.35)
    assert profile.total("alloc_space", leaf="main.churn") == pytest.approx(2 * CHURNED, rel=0.2)
    assert profile.total("inuse_space", leaf="main.churn") == 0
    assert "not profiled" not in result.stderr


def test_stacks_are_whole_or_marked(smolder, program):
    profile = run(smolder, b"r", "--", program()).profile
    (leak,) = [sample for sample in profile.samples if LEAK[0] in sample.names]
    shallow, deep = sorted((sample.names for sample in profile.samples
                            if "main.descend" in sample.names), key=len)

    assert leak.names == LEAK
    assert [frame.inlined for frame in leak.frames[:3]] == [True, True, False]
    assert shallow[1:] == ["main.descend"] * 6 + LEAK[3:]
    assert set(deep[1:-1]) == {"main.descend"} and deep[-1] == stacks.TRUNCATED


def test_a_build_for_a_debugger(smolder, program):
    profile = run(smolder, b"r", "--", program("static", "-gcflags=runtime=-N -l"),
                  env=DENSE).profile

    assert profile.total("inuse_space", leaf=LEAK[0]) == pytest.approx(LEAKED, rel=0.05)


def test_by_pid_only_in_use_includes_the_past(smolder, spawn, program):
    target = spawn(program("pie"), env=DENSE).expect("ready")
    order(target, b"r")
    running = smolder.start_capture("--pid", target.pid, kinds=["memory"],
                                    terminal=True).wait_until_recording()
    order(target, b"r")
    running.process.signal(signal.SIGINT)
    profile = running.finish().profile

    assert profile.total("alloc_space", leaf=LEAK[0]) == pytest.approx(LEAKED, rel=0.05)
    assert profile.total("alloc_space", leaf="main.churn") == pytest.approx(CHURNED, rel=0.05)
    assert profile.total("inuse_space", leaf=LEAK[0]) == pytest.approx(2 * LEAKED, rel=0.05)


def leak_by_window(windows, sample_type):
    return [window.profiles["memory"].total(sample_type, leaf=LEAK[0]) / LEAKED
            for window in windows if "memory" in window.profiles]


def test_the_daemon_reads_it_unasked(smolder, spawn, program):
    target = spawn(program(), env=DENSE).expect("ready")
    order(target, b"r")
    daemon = smolder.daemon("--pid", target.pid)

    def in_use():
        return leak_by_window(window_file.read_all(daemon.state_dir), "inuse_space")
    for rounds in (1, 2):
        wait_until(lambda: [round(x) for x in in_use()[-2:]] == [rounds] * 2, "two snapshots")
        order(target, b"r" if rounds == 1 else b"f")
    order(target, b"r")
    windows = daemon.stop().windows

    assert sum(leak_by_window(windows, "alloc_space")) == pytest.approx(2, rel=0.05)
    assert in_use()[-1] == pytest.approx(1, rel=0.05)


@pytest.mark.timed
def test_on_a_whole_host_it_follows_those_that_it_samples(smolder, spawn, program, tmp_path):
    smolder.capture("--", program(), stdin=subprocess.DEVNULL)  # so that the index is ready
    # It leaks once, and then only collects, until four more windows have been stored.
    profiles = whole_namespace(smolder, spawn, tmp_path, ("", f"""
        count() {{ ls state/windows | wc -l; }}; last=$(($(count) + 4))
        (printf r; while [ $(count) -lt $last ]; do printf ....; sleep 0.05; done) |
            DENSE=1 {program()}"""), "--frequency=499")
    in_use = [profile.total("inuse_space", leaf=LEAK[0]) for profile in profiles]

    assert max(in_use) == pytest.approx(LEAKED, rel=0.05)
    assert sum(profile.total("alloc_space", leaf=LEAK[0]) for profile in profiles) == (
        pytest.approx(LEAKED, rel=0.05))


def test_heap_mode_off_leaves_it_alone(smolder, spawn, program):
    target = spawn(program()).expect("ready")
    order(target, b"r")
    daemon = smolder.daemon("--pid", target.pid, "--heap-mode=off")
    daemon.wait_for_window(2)

    assert not leak_by_window(daemon.stop().windows, "inuse_space")


def test_sampling_that_the_linker_left_off_gets_one_notice(smolder, program):
    result = run(smolder, b"r", "--", program("static", "-tags=unsampled"),
                 env={"GODEBUG": "memprofilerate=4096"})

    assert result.stderr.count("its heap sampling is off") == 1
    assert "runtime.MemProfileRate" in result.stderr and "no malloc" not in result.stderr
    assert not result.profile.samples


def test_the_remedy_in_that_notice_works(smolder, program):
    result = run(smolder, b"r", "--", program("static", "-tags=unsampled"), env=DENSE)

    assert "not profiled" not in result.stderr
    assert result.profile.total("inuse_space", leaf=LEAK[0]) == pytest.approx(LEAKED, rel=0.05)


def claiming(release, program, tmp_path):
    image = bytearray(program().read_bytes())
    at = image.index(b"go1.", image.index(b"\xff Go buildinf:"))
    image[at:at + 6] = release
    future = tmp_path / "future"
    future.write_bytes(image)
    future.chmod(0o755)
    return future


@pytest.mark.may_skip
def test_a_new_release_is_read_by_its_code(smolder, program, tmp_path):
    if re.search(rb"\xff Go buildinf:.{19}go1\.1[89]", program().read_bytes(), re.DOTALL):
        pytest.skip("needs Go 1.20 or later: older ones start too differently to pass for new")
    result = run(smolder, b"r", "--", claiming(b"go1.99", program, tmp_path), env=DENSE)

    assert result.profile.total("inuse_space", leaf=LEAK[0]) == pytest.approx(LEAKED, rel=0.05)


def test_an_unknown_release_gets_a_notice_and_no_figures(smolder, program, tmp_path):
    result = run(smolder, b"r", "--", claiming(b"go1.17", program, tmp_path))

    assert result.stderr.count("its runtime is not one that we can read") == 1
    assert not result.profile.samples


@pytest.mark.parametrize("mode", ["uprobe", "preload"])
def test_cgo_has_both_heaps_and_is_unharmed(smolder, program, mode):
    result = run(smolder, b"crc", f"--heap-mode={mode}", "--heap-sample-bytes=1",
                 "--heap-overhead=off", "--", program("cgo"), env=DENSE)

    assert result.stdout == b"ready\ndone 1\ndone 2\ndone 3\n"
    assert result.profile.total("alloc_space", leaf="c_leak") == 2 * 8 * 25 * 1000
    assert result.profile.total("inuse_space", leaf=LEAK[0]) == pytest.approx(LEAKED, rel=0.05)
