"""The interpreters that the tests try. `make test-pythons` fetches conda-forge's."""
import pytest

from harness import BINARY, need

FETCHED = BINARY.parent / "pythons"
PEERS = BINARY.parent / "python-peers"  # bench/requirements.txt
IN_CI = "3.14"


def fetched(version):
    """`make test` fetches one, if it can."""
    mark = pytest.mark.may_skip if version == IN_CI else pytest.mark.all_pythons
    return pytest.param(version, marks=mark)


ALL = ["system", *(fetched(f"3.{minor}") for minor in range(9, 15))]


def path_of(version):
    if version == "system":
        return need("python3")
    path = FETCHED / version / "bin/python3"
    return path if path.exists() else pytest.skip(f"needs {path}, which micromamba fetches")
