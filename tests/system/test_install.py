"""make install and make uninstall, as a packager runs them."""
import subprocess
from pathlib import Path

import pytest

import harness
from heap_figures import LIBRARY

CHECKOUT = harness.HERE.parents[1]


def make(target, destdir):
    """Takes the binary as it is, so that root builds nothing in someone's checkout."""
    subprocess.run(["make", "-C", CHECKOUT, target, f"DESTDIR={destdir}", "PREFIX=/opt/smolder",
                    f"BUILD={harness.BINARY.parent}", f"--old-file={harness.BINARY}",
                    f"--old-file={LIBRARY}"],
                   env=harness.clean_environment() | {"MAKEFLAGS": ""}, check=True)


def files_in(directory):
    return [path.relative_to(directory) for path in directory.rglob("*") if path.is_file()]


@pytest.fixture
def destdir(tmp_path):
    make("install", tmp_path / "stage")
    return tmp_path / "stage"


def test_install_and_uninstall_honour_destdir_and_prefix(destdir):
    assert sorted(files_in(destdir)) == [Path("opt/smolder/bin/smolder"),
                                         Path("opt/smolder/lib/smolder/libsmolder-heap.so")]
    make("uninstall", destdir)
    assert files_in(destdir) == []


def test_what_a_failed_package_leaves_does_not_stop_make(tmp_path):
    (tmp_path / "build/smolder.deb.root/usr/lib/sysusers.d").mkdir(parents=True)
    subprocess.run(["make", "-C", CHECKOUT, "clean", f"BUILD={tmp_path}/build"],
                   env=harness.clean_environment() | {"MAKEFLAGS": ""}, check=True)

    assert not (tmp_path / "build").exists()


def test_installed_binary_profiles_without_the_checkout(destdir, smolder, build, tmp_path):
    smolder.binary = tmp_path / "without-checkout"
    smolder.binary.write_text(f"""#!/usr/bin/env -S unshare --mount sh -e
        mount -t tmpfs none '{harness.BINARY.parent}'
        mount -t tmpfs none '{CHECKOUT}'
        exec '{destdir}/opt/smolder/bin/smolder' "$@"
    """)
    smolder.binary.chmod(0o755)
    capture = smolder.capture("--frequency=999", "--", build("chain"), 200)
    assert capture.profile.total("samples", leaf="inner", within="main") > 50
    capture = smolder.capture("--heap-mode=preload", "--heap-sample-bytes=1", "--", build("life"),
                              "exit", kinds=["memory"])
    assert capture.profile.total("inuse_space", leaf="leak") == 5000
