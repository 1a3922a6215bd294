"""The frames of .NET, from a process that was started with no setting."""
import functools

import pytest

from dotnet import ENV, RELEASES, Sdk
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
