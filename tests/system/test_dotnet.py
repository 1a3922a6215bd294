"""The frames of .NET, from a process that was started with no setting."""
import functools
import re
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

import stacks
from dotnet import ENV, RELEASES, Sdk
from harness import HERE
from ladders import CSHARP, index_ahead

pytestmark = pytest.mark.all_jits
CAPTURE = ["--frequency=999", "--lines-wait=1ms", "--"]
CLIMBS_AT = CSHARP.source[:CSHARP.source.index("sum += a0(")].count("\n") + 1


@pytest.fixture(scope="module")
def ladder(tmp_path_factory):
    @functools.cache
    def build(release):
        directory = tmp_path_factory.mktemp("dotnet")
        (directory / "Ladder.cs").write_text(CSHARP.source)
        return Sdk(release).compile(directory / "Ladder.cs", directory / "Ladder.dll",
                                    "-debug:portable")
    return build


@pytest.fixture
def climb(smolder, stops):
    def run(command, mode="steady", has_lines=True):
        index_ahead(smolder, *command, 0.2, mode)
        capture = smolder.capture(*CAPTURE, *command, stops / 1000, mode)
        counts, wrong = CSHARP.judge(capture.profile, "Shop.Ladder.Main")
        in_kernel = re.search(r"([\d.]+)% walked in the kernel", capture.stderr)
        counts["percent in kernel"] = float(in_kernel[1]) if in_kernel else 0
        print(counts)
        # Climb has a loop, so it starts with patchpoints and is then replaced on the stack.
        climbs = {caller.line for sample in capture.profile.samples
                  for callee, caller in zip(sample.frames, sample.frames[1:])
                  if callee.name == "Shop.Ladder.a0" and caller.name == "Shop.Ladder.Climb"}

        assert wrong == []
        assert climbs == {CLIMBS_AT if has_lines else 0}
        assert counts["ladder"] > stops / 10
        assert counts["lined"] > 0.9 * counts["ladder"] or not has_lines
        return counts
    return run


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("mode, settings", [
    ("steady", []), ("churn", []),
    ("steady", ["DOTNET_ReadyToRun=0", "DOTNET_EnableWriteXorExecute=0"])])
def test_no_frame_is_wrong_or_skipped(ladder, climb, release, mode, settings):
    counts = climb(Sdk(release).command(ladder(release), *settings), mode)

    assert counts["percent in kernel"] > 70
    assert counts["good"] >= 0.98 * counts["all"]


@pytest.mark.parametrize("unwinder", ["copy", "perf"])
def test_copied_stacks_are_stepped_too(smolder, ladder, climb, unwinder):
    smolder.unwinder = unwinder
    counts = climb(Sdk("10").command(ladder("10")))

    assert counts["good"] >= 0.95 * counts["all"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_self_contained_application_is_read(ladder, climb, tmp_path, release):
    counts = climb([*ENV, Sdk(release).publish(ladder(release), tmp_path / "app")])

    assert counts["good"] >= 0.98 * counts["all"]


@pytest.mark.parametrize("release", RELEASES)
def test_an_application_in_a_single_file_is_read(ladder, climb, tmp_path, release):
    counts = climb([*ENV, Sdk(release).bundle(ladder(release), tmp_path / "app")], has_lines=False)

    assert counts["good"] >= 0.98 * counts["all"]


@pytest.mark.parametrize("release", RELEASES)
def test_precompiled_code_has_the_lines_of_the_runtimes_own_trace(smolder, tmp_path, release):
    """The SDK's F# library is ReadyToRun code with a PDB inside."""
    sdk = Sdk(release)
    library = shutil.copy(sdk.find("sdk/*/FSharp/FSharp.Core.dll"), tmp_path)
    command = sdk.command(sdk.compile(HERE / "programs/Callbacks.cs", tmp_path / "Callbacks.dll",
                                      f"-r:{library}"))
    index_ahead(smolder, *command, tmp_path / "trace")
    profile = smolder.capture(*CAPTURE, *command, tmp_path / "trace").profile
    known = (tmp_path / "trace").read_text().splitlines()
    stacks_seen = stacks.tally(stacks.running(profile, "Callbacks.Spin"), lambda sample: tuple(
        f"{frame.file}:{frame.line}" for frame in sample.frames if "FSharp" in frame.name))

    assert len(known) >= 3 and not any(line.endswith(":0") for line in known)
    assert stacks_seen.keys() == {tuple(known)}


def test_a_dynamic_method_never_has_the_name_of_one_before_it(smolder, tmp_path):
    sdk = Sdk("10")
    command = sdk.command(sdk.compile(HERE / "programs/Emitter.cs", tmp_path / "Emitter.dll"))
    index_ahead(smolder, *command, 1)
    profile = smolder.capture(*CAPTURE, *command, 60).profile
    calls = stacks.tally(profile.samples, lambda sample: tuple(
        name for name in stacks.user_names(sample)
        if re.fullmatch("Emitter.(Odd|Even)|odd|even", name)))

    assert calls.keys() <= {(), ("Emitter.Odd",), ("Emitter.Even",), ("Emitter.Odd", "odd"),
                            ("Emitter.Even", "even")}
    assert min(calls["Emitter.Odd", "odd"], calls["Emitter.Even", "even"]) > 100


def test_a_release_that_cannot_be_read_is_never_called_whole(smolder, ladder, tmp_path):
    """It claims to be a later release, whose layout it does not have."""
    program = Sdk("9").publish(ladder("9"), tmp_path / "app")
    library = program.with_name("libcoreclr.so")
    library.write_bytes(library.read_bytes().replace(b"@(#)Version 9.0.", b"@(#)Version 99.0"))
    index_ahead(smolder, *ENV, program, 0.2, "steady")
    capture = smolder.capture(*CAPTURE, *ENV, program, 1, "steady")
    generated = [sample for sample in capture.profile.samples if "[anon]" in sample.names[1:]]

    assert re.search("have native frames alone: this build of .NET 99 has a layout", capture.stderr)
    assert len(generated) > 20 and all(stacks.TRUNCATED in sample.names for sample in generated)


def lines_of(profile):
    return {(frame.name, frame.file, frame.line) for sample in profile.samples
            for frame in sample.frames if frame.name.startswith("Shop.")}


def test_lines_come_only_from_the_assemblys_own_pdb(smolder, ladder, tmp_path):
    sdk = Sdk("10")
    source = tmp_path / "Ladder.cs"
    source.write_text("\n" + CSHARP.source)

    def lines(*flags):
        command = sdk.command(sdk.compile(source, tmp_path / "Ladder.dll", *flags))
        shutil.copy(ladder("10").with_suffix(".pdb"), tmp_path)
        index_ahead(smolder, *command, 0.2, "steady")
        return lines_of(smolder.capture(*CAPTURE, *command, 1, "steady").profile)

    call = "Shop.Ladder.a3", str(source), CSHARP.call_lines["a3", "b4"] + 1

    assert call in lines("-debug:embedded")
    assert {(file, line) for _, file, line in lines("-debug:portable")} == {("", 0)}


def perf_map_in(directory):
    """.NET 10.0.0 stops writing its jitdump at a block of stubs, so have them listed singly."""
    return ["DOTNET_PerfMapEnabled=1", f"DOTNET_PerfMapJitDumpPath={directory}",
            "DOTNET_PerfMapStubGranularity=2"]


def short_name(text):
    """From the runtime's own form, `void [Assembly] A.B`1+C[T]::f(int32)`."""
    if "::" not in text:
        return "[stub]"
    owner, _, method = text.partition("::")
    while (bare := re.sub(r"\[[^][]*\]", "", owner)) != owner:
        owner = bare
    owner = owner.rpartition(" ")[2].replace("+", ".").replace("\\", "")
    method = method.split("(")[0]
    return method if owner in ("dynamicClass", "ILStubClass") else f"{owner}.{method}"


def names_by_the_runtime(directory):
    """Its jitdump lists ReadyToRun methods too."""
    dump = next(directory.glob("jit-*.dump")).read_bytes()
    return {short_name(text.decode()) for text in re.findall(rb"[ -~]+::[ -~]+", dump)}


@pytest.mark.parametrize("release", RELEASES)
def test_a_web_service_has_the_names_that_the_runtime_gives(smolder, tmp_path, stops, release):
    sdk, source = Sdk(release), HERE / "programs/Shop.cs"
    shop = sdk.compile(source, tmp_path / "Shop.dll", "-debug:portable",
                       framework="Microsoft.AspNetCore.App")
    index_ahead(smolder, *sdk.command(shop), 0, tmp_path / "imports")
    command = sdk.command(shop, *perf_map_in(tmp_path))
    profile = smolder.capture(*CAPTURE, *command, stops / 1000).profile
    managed = {frame.name for sample in profile.samples for frame in sample.frames
               if frame.mapping and frame.mapping.filename == "[runtime:dotnet]"}
    good = stacks.share(profile, lambda sample: stacks.TRUNCATED not in sample.names
                        and "[runtime:dotnet]" not in sample.names)
    sorts = next(number for number, line in enumerate(source.read_text().splitlines(), 1)
                 if line.endswith("// sorts"))
    print(len(managed), good)
    # The runtime lists no precompiled P/Invoke.
    known = names_by_the_runtime(tmp_path) | set((tmp_path / "imports").read_text().splitlines())

    assert sorted(managed - known - {"[stub]", "[runtime:dotnet]"}) == []
    assert len(managed) > 500 and good >= 0.99
    assert ("Shop.Cart`1.Till.Total", str(source), sorts) in lines_of(profile)


@pytest.fixture
def running_shop(tmp_path):
    """It has compiled its hot methods before any profiler comes."""
    sdk = Sdk("10")
    shop = sdk.compile(HERE / "programs/Shop.cs", tmp_path / "Shop.dll", "-debug:portable",
                       framework="Microsoft.AspNetCore.App")
    with subprocess.Popen([*sdk.command(shop, *perf_map_in(tmp_path)), "600"]) as process:
        try:
            while sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().split()[13:15])) < 800:
                assert process.poll() is None
                time.sleep(0.1)
            yield process
        finally:
            process.kill()


def test_a_running_service_has_the_hot_methods_of_its_perf_map(smolder, running_shop):
    """With frame pointers alone, no walker runs and the names are the runtime's."""
    arguments = ["--frequency=999", "--lines-wait=1ms", "--duration=10s",
                 f"--pid={running_shop.pid}"]
    ours = smolder.start_capture(*arguments, kinds=["cpu", "offcpu"])
    theirs = smolder.capture(*arguments, "--unwinder=fp").profile
    profiles = ours.finish(0).profiles

    def shares(profile, mapping, rename):
        leaves = stacks.tally(profile.samples, lambda sample: next(
            (rename(frame.name) for frame in stacks.user_frames(sample)[-1:]
             if frame.mapping and frame.mapping.filename == mapping), None))
        return Counter({name: count / leaves.total() for name, count in leaves.items() if name})

    read = shares(profiles["cpu"], "[runtime:dotnet]", str)
    mapped = shares(theirs, "[jit]", short_name)
    gaps = {name: abs(share - read[name]) for name, share in mapped.most_common(10)}
    print(gaps, mapped.most_common(3))

    assert mapped.total() > 0.2 and max(gaps.values()) < 0.03
    assert stacks.share(profiles["cpu"], lambda sample: stacks.TRUNCATED in sample.names) < 0.01
    assert any("Shop.Service.<Main>" in sample.names and stacks.TRUNCATED not in sample.names
               for sample in profiles["offcpu"].samples)


def test_doctor_says_that_the_frames_can_be_read(smolder, spawn, running_shop):
    report = spawn(smolder.binary, "doctor", "--config=", "--cache-dir", smolder.cache_dir,
                   "--state-dir", smolder.state_dir, "--pid", running_shop.pid
                   ).wait().stdout.decode()
    print(report)

    assert re.search("dotnet.*its frames can be read", report)
    assert "PerfMapEnabled" not in report
