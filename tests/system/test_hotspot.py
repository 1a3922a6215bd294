"""Java's frames, from a JVM that was started with no flag."""
import functools
import re
import subprocess
from pathlib import Path

import pytest

import stacks
from harness import BINARY, HERE, need
from ladders import JAVA, index_ahead

FETCHED = BINARY.parent / "runtimes"
RELEASES = ["system", *(pytest.param(release, marks=pytest.mark.all_jits)
                        for release in ("8", "11", "21", "25"))]
WITH_VIRTUAL_THREADS = [pytest.param("21", marks=pytest.mark.may_skip),
                        pytest.param("25", marks=pytest.mark.all_jits)]


def java_of(release):
    path = need("java") if release == "system" else FETCHED / f"openjdk-{release}/bin/java"
    return path if Path(path).exists() else pytest.skip(f"needs {path}, which micromamba fetches")


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("java")
    (directory / "Ladder.java").write_text(JAVA.source)
    subprocess.run([need("javac"), "--release", "8", "-nowarn", "-d", directory,
                    directory / "Ladder.java", HERE / "programs/Monitors.java",
                    HERE / "programs/Garbage.java", HERE / "programs/Borrowers.java"], check=True)
    return directory


@pytest.fixture
def climb(smolder, classes, stops):
    def run(release, mode, *flags, ms=stops):
        index_ahead(smolder, java_of(release), "-version")
        return smolder.capture("--frequency=999", "--lines-wait=1ms", "--", java_of(release),
                               *flags, "-cp", classes, "com.shop.Ladder", ms / 1000,
                               mode).profile
    return run


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("mode, flags", [("steady", []), ("steady", ["-Xint"]), ("churn", [])])
def test_no_frame_is_wrong_or_skipped(climb, stops, release, mode, flags):
    counts, wrong = JAVA.judge(climb(release, mode, *flags), "Ladder.main")
    print(counts)

    assert wrong == []
    assert counts["ladder"] > stops / 10
    if mode == "steady":
        assert counts["good"] >= 0.98 * counts["all"]


@pytest.mark.timed
@pytest.mark.parametrize("release", RELEASES)
def test_names_are_read_before_their_code_is_freed(climb, release):
    """A race by the wall clock. It is apart, so that a wrong frame never gets another run.

    One pause of the agent can cost 25 samples, so it takes thousands to measure 2%."""
    counts, _ = JAVA.judge(climb(release, "churn", ms=9000), "Ladder.main")

    assert counts["ladder"] > 900
    assert counts["good"] >= 0.98 * counts["all"]


@pytest.mark.parametrize("unwinder", ["copy", "perf"])
def test_copied_stacks_are_stepped_too(smolder, climb, stops, unwinder):
    smolder.unwinder = unwinder
    counts, wrong = JAVA.judge(climb("system", "steady"), "Ladder.main")

    assert wrong == []
    assert counts["ladder"] > stops / 10 and counts["good"] >= 0.95 * counts["all"]


@pytest.mark.parametrize("release", WITH_VIRTUAL_THREADS)
@pytest.mark.parametrize("flags", [
    "-XX:+UseG1GC",
    *(pytest.param(flags, marks=pytest.mark.all_jits) for flags in (
        "-XX:+UseSerialGC -Xint", "-XX:+UseParallelGC -XX:-UseCompressedOops",
        "-XX:+UseZGC -XX:+ZGenerational", "-XX:+UseShenandoahGC",
        "-XX:+UseG1GC -XX:+UseCompactObjectHeaders"))])
def test_a_virtual_thread_shows_its_frozen_frames(climb, stops, release, flags):
    profile = climb(release, "virtual", "-XX:+IgnoreUnrecognizedVMOptions", *flags.split())
    counts, wrong = JAVA.judge(profile, "Continuation.enterSpecial")
    depths = stacks.tally(
        [sample for sample in profile.samples
         if stacks.TRUNCATED not in sample.names and "com.shop.Ladder.climb" in sample.names],
        lambda sample: sample.names.count("com.shop.Ladder.handle"))
    print(counts, depths)

    assert wrong == []
    assert depths.keys() == {30} and depths[30] > 0.9 * counts["ladder"] > stops / 10


@pytest.mark.parametrize("flag", ["-Xint", "-XX:-TieredCompilation"])
def test_code_that_borrows_a_register_or_a_word_of_the_stack(smolder, classes, flag):
    index_ahead(smolder, need("java"), "-version")
    profile = smolder.capture("--frequency=999", "--lines-wait=1ms", "--", need("java"), flag,
                              "-cp", classes, "Borrowers").profile

    assert stacks.share(profile, lambda sample: stacks.TRUNCATED in sample.names) < 0.02
    assert profile.total("samples", within="Borrowers.main") > 100


@functools.cache
def line_of(text):
    lines = (HERE / "programs/Monitors.java").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_waits_and_native_calls_have_java_callers(smolder, classes):
    index_ahead(smolder, need("java"), "-version")
    capture = smolder.capture("--frequency=499", "--lines-wait=1ms", "--fault-period=10", "--",
                              need("java"), "-cp", classes, "Monitors",
                              kinds=["cpu", "offcpu", "faults", "memory"])

    def callers(kind, function):
        return {(frame.name, frame.file, frame.line) for sample in capture.profiles[kind].samples
                if function in sample.names and stacks.TRUNCATED not in sample.names
                for frame in sample.frames if frame.name.startswith("Monitors")}

    assert ("Monitors.nap", "Monitors.java", line_of("Thread.sleep")) in callers(
        "offcpu", "JVM_Sleep") | callers("offcpu", "JVM_SleepNanos")
    for kind, native in [("faults", "Unsafe_SetMemory0"), ("memory", "Unsafe_AllocateMemory0")]:
        assert ("Monitors.reserve", "Monitors.java", line_of("allocateDirect")) in callers(
            kind, native)
    lambdas = {name for sample in capture.profiles["cpu"].samples for name in sample.names
               if "Lambda" in name and name.startswith("Monitors")}
    assert lambdas == {"Monitors$$Lambda.run"}


@pytest.mark.parametrize("release", [RELEASES[0], *RELEASES[2:]])
def test_allocations_in_the_java_heap(smolder, classes, release):
    index_ahead(smolder, java_of(release), "-version")
    capture = smolder.capture("--lines-wait=1ms", "--heap-sample-bytes=64K", "--", java_of(release),
                              "-Xmn16m", "-cp", classes, "Garbage", kinds=["memory"])
    sites = {"orders": "Garbage$Order", "buffers": "byte[]", "tables": "java.lang.String[]"}

    for (site, name), truth in zip(sites.items(), map(int, capture.stdout.split()), strict=True):
        measured = sum(sample.values["alloc_space"] for sample in capture.profile.samples
                       if sample.names[0] == f"Garbage.{site}" and "Garbage.main" in sample.names
                       and sample.labels.get("class") == name)
        print(site, measured / truth)
        assert measured == pytest.approx(truth, rel=0.1)
    assert "in-use figures are not available for the Java heap" in capture.stderr


def test_a_jvm_that_cannot_be_read_is_never_called_whole(smolder, classes, tmp_path):
    """Its tables give one field another name, as a future release might."""
    library = next(Path(need("java")).resolve().parents[1].rglob("server/libjvm.so"))
    (tmp_path / "libjvm.so").write_bytes(
        library.read_bytes().replace(b"_orig_pc_offset\0", b"_orig_pc_0ffset\0"))
    capture = smolder.capture(
        "--frequency=499", "--lines-wait=1ms", "--", need("unshare"), "--mount", "sh", "-c",
        'mount --bind "$0" "$1" && shift && exec "$@"', tmp_path / "libjvm.so", library,
        need("java"), "-XX:+PreserveFramePointer", "-cp", classes, "com.shop.Ladder", "1", "steady")
    generated = [sample for sample in capture.profile.samples if "[anon]" in sample.names]

    assert re.search("have native frames alone: .*nmethod::_orig_pc_offset", capture.stderr)
    assert len(generated) > 20 and all(stacks.TRUNCATED in sample.names for sample in generated)
    assert any("JavaCalls::call_helper" in sample.names for sample in generated)
