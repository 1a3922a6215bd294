"""Each allocator, from each source, and programs that a probe could harm."""
import os
import signal
import subprocess

import pytest

import stacks
from harness import HERE, need
from heap_figures import (EVERY_CALL, LIBRARY, UPROBES, assert_workers_are_sampled_apart, capture,
                          figures)

sources = pytest.mark.parametrize("source", [UPROBES, "--heap-mode=auto"], ids=["uprobe", "auto"])
ALLOCATORS = {
    "glibc": (),
    "glibc-static": ("-static",),
    "jemalloc": ("-ljemalloc",),
    "jemalloc-static": ("-l:libjemalloc_pic.a",),
    "tcmalloc": ("-ltcmalloc_minimal",),
    "tcmalloc-static": ("-l:libtcmalloc_minimal.a",),
    "mimalloc": ("-lmimalloc",),
}


@sources
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_new_and_delete_are_exact_and_new_still_throws(smolder, build, allocator, source):
    program = build("operators", *ALLOCATORS[allocator], cc="g++")
    # Debian builds mimalloc as C, so it aborts where it should throw.
    args = ["no-throw"] if allocator == "mimalloc" else []
    profile = capture(smolder, *EVERY_CALL, source, "--", program, *args).profile

    sizes = {"plain": 96, "array": 500, "no_throw": 96, "aligned": 256}
    assert {site: tuple(profile.total(name, leaf=site) for name in profile.sample_types)
            for site in sizes} == {site: (100, 100 * size, 10, 10 * size)
                                   for site, size in sizes.items()}
    assert profile.total("inuse_space", within="throws") == 0


@sources
@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc", "mimalloc"])
def test_the_c_functions_are_exact(smolder, build, allocator, source):
    program = build("heap_threads", *ALLOCATORS[allocator])
    profile = capture(smolder, *EVERY_CALL, source, "--", program, 50).profile

    for n in range(8):
        calls, size = 50 * (n + 1), 64 * (n + 1)
        assert figures(profile, f"site_{n}") == (calls, calls * size, calls // 10,
                                                 calls // 10 * size), n


def test_an_allocator_that_the_user_preloads_stays_in_use(smolder, build):
    script = 'grep -c jemalloc /proc/self/maps; exec "$0" kill'
    result = capture(smolder, *EVERY_CALL, "--", "sh", "-c", script, build("life"),
                     env={"LD_PRELOAD": "libjemalloc.so.2"}, status=128 + signal.SIGKILL)

    assert int(result.stdout) > 0
    assert figures(result.profile, "leak") == (50, 5000, 50, 5000)


@sources
def test_rust(smolder, tmp_path, source):
    subprocess.run([need("rustc"), "-O", HERE / "programs/leaky.rs", "-o", tmp_path / "leaky"],
                   check=True)
    profile = capture(smolder, *EVERY_CALL, source, "--", tmp_path / "leaky").profile

    assert figures(profile, "rust_leak") == (100, 100_000, 100, 100_000)
    assert figures(profile, "rust_churn") == (100, 50_000, 0, 0)


@sources
def test_an_allocator_that_switches_stacks_is_unharmed(smolder, build, source):
    profile = capture(smolder, *EVERY_CALL, source, "--", build("switching")).profile

    assert figures(profile, "undisturbed") == (1, 1000, 1, 1000)


@sources
def test_a_deadly_seccomp_filter_is_not_tripped_and_errno_is_kept(smolder, build, source):
    profile = capture(smolder, *EVERY_CALL, source, "--", build("confined")).profile

    assert figures(profile, "confined") == (200, 15_000, 100, 10_000)


@pytest.mark.parametrize("flags, program, notice", [
    (("--",), ("life", "-static", "-s"), "has no malloc that we can see"),
    pytest.param(("--", "sh", "-c", '"$0" exit; sleep 0.3'), ("life", "-static", "-s"),
                 "has no malloc", marks=pytest.mark.timed),
    (("--heap-mode=preload", "--"), ("switching",), "does not allocate through"),
], ids=["stripped", "stripped-child", "own-malloc"])
def test_a_hidden_allocator_gets_a_notice(smolder, build, flags, program, notice):
    result = capture(smolder, *flags, build(*program), "exit")

    assert notice in result.stderr
    assert "no samples lost" not in result.stderr


@pytest.mark.parametrize("script", ['sleep 0.1; "$0" exit; :', '(sleep 0.1; exec "$0" exit); :',
                                    'sleep 0.1; exec "$0" exit'])
def test_a_hidden_allocator_that_runs_last_is_counted(smolder, build, script):
    """Its process was followed while it was still a shell, and is gone before it is examined."""
    result = capture(smolder, "--", "sh", "-c", script, build("life", "-static", "-s"))

    assert "1 processes could not be probed" in result.stderr
    assert "no samples lost" not in result.stderr


def test_a_block_that_goes_back_by_sdallocx_is_no_leak(smolder, build):
    program = build("steady",  "-DJEMALLOC", "-ljemalloc")
    profile = capture(smolder, "--", program, 100, 0).profile

    assert profile.total("alloc_space", leaf="large") > 0
    assert profile.total("inuse_space", leaf="large") == 0


def test_a_program_built_with_addresssanitizer_runs(smolder, build):
    program = build("life", "-fsanitize=address")
    profile = capture(smolder, *EVERY_CALL, "--", program, "exit",
                      env={"ASAN_OPTIONS": "detect_leaks=0"}).profile

    assert figures(profile, "leak") == (50, 5000, 50, 5000)


@sources
def test_a_killed_program_leaves_its_last_snapshot_or_its_peak(smolder, build, source):
    def in_use(*args):
        profile = capture(smolder, *EVERY_CALL, source, *args, "--", build("life"), "kill",
                          status=128 + signal.SIGKILL).profile
        assert profile.total("alloc_space", within="swell") == 1_800_000
        return [profile.total("inuse_space", within=site) for site in ("swell", "leak")]

    assert in_use() == [0, 5000]
    assert in_use("--heap-snapshot=peak") == [1_000_000, 0]


@sources
def test_each_side_of_an_exec_has_its_own_heap(smolder, build, source):
    profile = capture(smolder, *EVERY_CALL, source, "--", build("life"), "exec").profile

    assert figures(profile, "leak") == (100, 10_000, 100, 10_000)


def test_a_forked_child_has_its_own_heap_from_its_first_call(smolder, build):
    profile = capture(smolder, *EVERY_CALL, "--", build("life"), "fork").profile

    assert figures(profile, "leak") == (50, 5000, 50, 5000)
    assert figures(profile, "in_child") == (1, 7, 1, 7)
    assert len(stacks.pids(profile)) == 2


@pytest.mark.parametrize("cc", ["gcc", "musl-gcc"])
def test_forked_workers_do_not_sample_the_same_allocations(smolder, build, cc):
    # In a session of its own, which ends after "ready" and each worker's dot.
    script = 'trap : TERM; "$0" 20 100 | (head -c 26; kill 0); true'
    result = capture(smolder, "--heap-mode=preload", "--", "setsid", "-w", "sh", "-c", script,
                     build("prefork", cc=cc))

    assert_workers_are_sampled_apart(result.profile)


def test_every_short_lived_child_is_seen_whole(smolder, build):
    script = 'for i in $(seq 30); do "$0" exit; done'
    result = capture(smolder, *EVERY_CALL, "--", "sh", "-c", script, build("life"))

    assert figures(result.profile, "leak") == (1500, 150_000, 1500, 150_000)
    assert "no samples lost" in result.stderr


@pytest.mark.parametrize("command", [
    ("python3", "-c", "import ctypes, os, threading; ctypes.CDLL('libstdc++.so.6')._Znwm(64);"
     "t = threading.Thread(target=lambda: bytes(10**6)); t.start(); t.join();"
     "os.fork() and os.wait() and print(len(os.listdir('/proc/self/fd')),"
     "len(os.listdir('/proc/self/task')))"),
    ("perl", "-e", "print length join '', map { 'x' x $_ } 1..2000"),
    ("g++", "-xc++", "-S", "-o-", "/dev/null"),
], ids=lambda command: command[0])
def test_the_library_is_inert_with_no_agent(command):
    def run(**env):
        done = subprocess.run([need(command[0]), *command[1:]], env=os.environ | env,
                              capture_output=True, check=True)
        return done.stdout, done.stderr

    assert run(LD_PRELOAD=str(LIBRARY)) == run()


def test_the_library_needs_only_an_old_c_library():
    listing = subprocess.check_output([need("readelf"), "-dVW", LIBRARY], text=True)

    needed = [line.split()[-1] for line in listing.splitlines() if "NEEDED" in line]
    assert needed == ["[libc.so.6]"]
    assert {word for word in listing.split() if word.startswith("GLIBC_")} <= {
        "GLIBC_2.2.5", "GLIBC_2.3", "GLIBC_2.3.2", "GLIBC_2.17"}
