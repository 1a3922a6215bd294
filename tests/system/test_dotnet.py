"""The frames of .NET, from a process that was started with no setting."""
import functools
import re
import shutil

import pytest

import stacks
from dotnet import ENV, RELEASES, Sdk
from harness import HERE
from ladders import CSHARP, index_ahead

pytestmark = pytest.mark.all_jits
CAPTURE = ["--frequency=999", "--lines-wait=1ms", "--"]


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
    def run(command, mode="steady"):
        index_ahead(smolder, *command, 0.2, mode)
        profile = smolder.capture(*CAPTURE, *command, stops / 1000, mode).profile
        counts, wrong = CSHARP.judge(profile, "Shop.Ladder.Main")
        print(counts)

        assert wrong == []
        assert counts["ladder"] > stops / 10
        assert counts["lined"] > 0.9 * counts["ladder"]
        return counts
    return run


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("mode, settings", [
    ("steady", []), ("churn", []),
    ("steady", ["DOTNET_ReadyToRun=0", "DOTNET_EnableWriteXorExecute=0"])])
def test_no_frame_is_wrong_or_skipped(ladder, climb, release, mode, settings):
    counts = climb(Sdk(release).command(ladder(release), *settings), mode)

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

    assert ("Shop.Ladder.a3", str(source), CSHARP.call_lines["a3", "b4"] + 1) in lines("-debug:embedded")
    assert {(file, line) for _, file, line in lines("-debug:portable")} == {("", 0)}


def names_by_the_runtime(directory):
    """Its jitdump lists ReadyToRun methods too, as `void [Assembly] A.B`1+C[T]::f(int32)`."""
    names = set()
    for text in re.findall(rb"[ -~]+::[ -~]+", next(directory.glob("jit-*.dump")).read_bytes()):
        owner, method = text.decode().split("::", 1)
        while (bare := re.sub(r"\[[^][]*\]", "", owner)) != owner:
            owner = bare
        owner = owner.split()[-1].replace("+", ".").replace("\\", "")
        method = method.split("(")[0]
        names |= {method} if owner in ("dynamicClass", "ILStubClass") else {f"{owner}.{method}"}
    return names


@pytest.mark.parametrize("release", RELEASES)
def test_a_web_service_has_the_names_that_the_runtime_gives(smolder, tmp_path, stops, release):
    sdk, source = Sdk(release), HERE / "programs/Shop.cs"
    shop = sdk.compile(source, tmp_path / "Shop.dll", "-debug:portable",
                       framework="Microsoft.AspNetCore.App")
    index_ahead(smolder, *sdk.command(shop), 0)
    command = sdk.command(shop, "DOTNET_PerfMapEnabled=2", f"DOTNET_PerfMapJitDumpPath={tmp_path}")
    profile = smolder.capture(*CAPTURE, *command, stops / 1000).profile
    managed = {frame.name for sample in profile.samples for frame in sample.frames
               if frame.mapping and frame.mapping.filename == "[runtime:dotnet]"}
    good = stacks.share(profile, lambda sample: stacks.TRUNCATED not in sample.names
                        and "[runtime:dotnet]" not in sample.names)
    sorts = next(number for number, line in enumerate(source.read_text().splitlines(), 1)
                 if line.endswith("// sorts"))
    print(len(managed), good)

    assert managed - names_by_the_runtime(tmp_path) <= {"[stub]", "[runtime:dotnet]"}
    assert len(managed) > 500 and good >= 0.99
    assert ("Shop.Cart`1.Till.Total", str(source), sorts) in lines_of(profile)
