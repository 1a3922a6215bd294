"""Runs each C unit test as a test of its own, so that one total covers every tier."""
import subprocess

import pytest

from harness import BINARY

RUNNER = BINARY.with_name("unit-tests")


@pytest.mark.parametrize("name", subprocess.check_output([RUNNER, "--list"], text=True).split())
def test(name, pytestconfig):
    subprocess.run([RUNNER, name], cwd=pytestconfig.rootpath, check=True)
