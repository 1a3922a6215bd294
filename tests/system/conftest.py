"""Fixtures for the system tests. TEST_SMOLDER names the binary, if it is not build/smolder."""
import os
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import harness
from node import Node
from pyroscope_server import PyroscopeServer


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    return harness.Builder(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.skip("needs root, to load BPF programs")


@pytest.fixture
def cleanup():
    """Undoes things in the reverse order of their making, whichever fixture made them."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def spawn(cleanup):
    """Starts a harness.Process, which is killed with its process group after the test."""
    return lambda *argv, **options: cleanup.enter_context(closing(harness.Process(argv, **options)))


@pytest.fixture
def burner(spawn, build):
    """Starts a process that burns CPU in main, outer, middle, inner until the test ends."""
    return lambda program=None: spawn(program or build("chain"), harness.FOREVER_MS).expect("ready")


@pytest.fixture
def smolder(root, spawn, tmp_path, cache_dir):
    return harness.Smolder(spawn, tmp_path, cache_dir)


@pytest.fixture
def open_dir(cleanup):
    """A directory that any user may reach and write to, unlike tmp_path."""
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="smolder-test-")))
    path.chmod(0o1777)
    return path


@pytest.fixture
def unprivileged(spawn, open_dir):
    """Runs a copy of the binary, away from the checkout and never as root."""
    binary = shutil.copy(harness.BINARY, open_dir)
    user = {"user": harness.NOBODY, "group": harness.NOBODY, "extra_groups": []}
    options = {"cwd": open_dir} | (user if os.geteuid() == 0 else {})
    return lambda *args, **more: spawn(binary, *args, **options | more).wait()


@pytest.fixture
def cgroups(root, cleanup):
    return cleanup.enter_context(closing(harness.Cgroups()))


@pytest.fixture
def node(cgroups, cleanup, build, tmp_path, cache_dir):
    return Node(cleanup, cgroups, build, tmp_path, cache_dir)


@pytest.fixture
def server(cleanup):
    return cleanup.enter_context(PyroscopeServer())


@pytest.fixture
def stops(request):
    """How many samples a test of a JIT runtime's walker takes."""
    return 6000 if request.config.getoption("--all-jits") else 1500
