"""The library sees an allocator's whole interface, however a caller is bound to it."""
import os
import subprocess

import pytest

from harness import HERE, need
from heap_figures import (EVERY_CALL, LIBRARY, MIB, UPROBES, attach, capture, figures, finish,
                          profile_work, tell)

PLUGIN = "-DPLUGIN", "-shared", "-fPIC"
PRELOAD = {"LD_PRELOAD": str(LIBRARY)}
WAYS = {"preload": (PRELOAD, "--heap-mode=preload"), "inject": ({}, "--heap-mode=inject"),
        "uprobe": ({}, UPROBES)}


def test_a_plugins_own_operator_new_is_left_alone(smolder, build):
    second = build("own_new_plugin", "-DSECOND_FILE", "-c", "-fPIC", "-Qunused-arguments",
                   cc="clang++")
    plugin = build("own_new_plugin", "-shared", "-fPIC", second, cc="clang++")
    profile = capture(smolder, *EVERY_CALL, "--", build("bindings"), plugin,
                      env={"SHALLOW": "1"}).profile

    assert figures(profile, "plugin_run") == (10, 1160, 1, 116)


def test_deep_binding_and_dlsym_on_a_handle(smolder, build):
    profile = capture(smolder, *EVERY_CALL, "--", build("bindings"),
                      build("bindings", *PLUGIN)).profile

    assert figures(profile, "plugin_leak") == (200, 101_600, 100, 100_000)
    for site in "freed_by_plugin", "freed_by_handle":
        assert [profile.total(name, leaf=site) for name in ("alloc_space", "inuse_space")] == [
            500_000, 0]


def test_a_block_that_ctypes_frees_is_no_leak(smolder):
    script = """if True:
        import ctypes, os
        allocate, release = ctypes.CDLL(None).malloc, ctypes.CDLL("libc.so.6").free
        allocate.restype, release.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        def borrow():
            for block in [allocate(16 << 20) for _ in range(50)]:
                release(block)
        borrow()
        os._exit(0)"""
    allocated, in_use = figures(capture(smolder, "--", need("python3"), "-c", script).profile,
                                "borrow")[1::2]

    assert allocated == pytest.approx(800 * MIB, rel=0.01) and in_use < 4 * MIB


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("flags", [("-DJEMALLOC", "-ljemalloc"), ("-DMIMALLOC", "-lmimalloc"),
                                   ("-DTCMALLOC", "-ltcmalloc_minimal")], ids=lambda it: it[1][2:])
def test_an_allocators_own_interface(smolder, spawn, build, flags, way):
    env, mode = WAYS[way]
    target = spawn(build("own_interface", *flags), env=env)
    profile = profile_work(smolder, target, *EVERY_CALL, mode).profile

    assert figures(profile, "by_malloc") == (200, 200_000, 0, 0)
    assert figures(profile, "resized") == (100, 3_000_000, 0, 0)
    assert figures(profile, "by_own") == (100, 20_000, 10, 2000)


def test_an_allocator_that_is_preloaded_first_is_seen(smolder, spawn, build):
    target = spawn(build("own_interface", "-DJEMALLOC", "-ljemalloc"),
                   env={"LD_PRELOAD": f"libjemalloc.so.2 {LIBRARY}"})
    profile = profile_work(smolder, target, *EVERY_CALL).profile

    assert figures(profile, "by_malloc") == (200, 200_000, 0, 0)


def test_a_dense_agent_leaves_no_false_leak_for_a_sparse_one(smolder, spawn, build):
    target = spawn(build("holder"), env=PRELOAD).expect("ready")
    sparse = attach(smolder, target, "--heap-sample-bytes=16KiB")
    dense = attach(smolder, target, "--heap-sample-bytes=1")
    tell(target, "hold 8000 5000")
    assert figures(finish(dense).profile, "hold")[2] == pytest.approx(8000, abs=50)
    tell(target, "leak 8000 5000")
    tell(target, "drop")
    result = finish(sparse)

    assert figures(result.profile, "hold")[1::2] == (pytest.approx(40e6, rel=0.1), 0)
    assert figures(result.profile, "leak")[3] == pytest.approx(40e6, rel=0.1)
    assert result.stats["lost_heap_live"] == 0


@pytest.mark.parametrize("way", ["preload", "inject"])
def test_pythons_small_objects(smolder, spawn, way):
    command = need("python3"), HERE / "programs/small_objects.py"
    leaked = int(subprocess.check_output(command, env=os.environ | {"TRACE": "1"}))
    env, mode = WAYS[way]
    target = spawn(*command, env=env)
    result = profile_work(smolder, target, mode, "--heap-sample-bytes=16KiB")

    assert result.profile.total("inuse_space", leaf="remember") == pytest.approx(leaked, rel=0.1)
    assert result.profile.total("inuse_space", leaf="keep_blob") == pytest.approx(7.5e6, rel=0.2)
    assert result.profile.total("inuse_space", within="scratch") < leaked / 100
    assert "remember" in result.stderr.split("bytes in use from")[1].splitlines()[1]
    target.stdin.close()
    assert target.wait().status == 0
