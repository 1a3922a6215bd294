"""The interpreters that the tests try. `make test-pythons` fetches conda-forge's."""
import subprocess

import pytest

from harness import BINARY, need

FETCHED = BINARY.parent / "pythons"
PEERS = BINARY.parent / "python-peers"  # bench/requirements.txt
IN_CI = "3.14"


def fetched(version):
    """`make test` fetches one, if it can."""
    mark = pytest.mark.may_skip if version == IN_CI else pytest.mark.all_pythons
    return pytest.param(version, marks=mark)


# Neither greenlet nor py-spy works with that one.
BUT_3_13T = ["system", *(fetched(f"3.{minor}") for minor in range(9, 16)), fetched("3.14t")]
ALL = [*BUT_3_13T, fetched("3.13t")]


def path_of(version):
    if version == "system":
        return need("python3")
    path = FETCHED / version / "bin/python3"
    return path if path.exists() else pytest.skip(f"needs {path}, which micromamba fetches")


def with_greenlet(python):
    """A folder that holds greenlet for a fetched interpreter, which pip installs if need be."""
    folder = python.parents[1] / "greenlet"
    if not folder.exists() and subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target", folder,
             "greenlet"], timeout=60).returncode:
        pytest.skip("pip has no greenlet for this release")
    return folder
