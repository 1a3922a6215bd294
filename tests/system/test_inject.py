"""--heap-mode inject. INJECT_ROUNDS sets how often the busy program is injected and left."""
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
from harness import need, wait_until
from heap_figures import assert_workers_are_sampled_apart
from test_heap import CALLS, assert_exact_for_eight_threads, figures

INJECT = "--heap-mode=inject"
EXACT = "--heap-sample-bytes=1"
LIBRARY = harness.BINARY.with_name("libsmolder-heap.so")
ROUNDS = int(os.environ.get("INJECT_ROUNDS", 40))


@pytest.fixture(scope="module")
def build_cxx(tmp_path_factory):
    def build(name):
        path = tmp_path_factory.getbasetemp() / name
        if not path.exists():
            subprocess.run([need("g++"), *harness.Builder.FLAGS, "-o", path,
                            harness.HERE / "programs" / f"{name}.cc"], check=True)
        return path
    return build


@pytest.fixture
def rounds(root, spawn, cache_dir):
    driver = harness.BINARY.with_name("inject-rounds")
    return lambda target, count: spawn(driver, target.pid, count, cache_dir)


@pytest.fixture
def busy(spawn, build_cxx):
    if " avx " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("needs AVX")
    return lambda *args: spawn(build_cxx("self_checking"), *args).expect("ready")


def start(smolder, target, *args):
    return smolder.start_capture(INJECT, "--pid", target.pid, *args, kinds=["memory"],
                                 terminal=True).wait_until_recording()


def profile_of_work(smolder, target, *args):
    running = start(smolder, target.expect("ready"), *args)
    target.stdin.write(b"x")
    target.expect("done")
    running.process.signal(signal.SIGINT)
    return running.finish().profile


def assert_ends_well(target):
    target.stdin.close()
    assert target.wait().status == 0, target.stderr


def mappings(target):
    for line in Path(f"/proc/{target.pid}/maps").read_text().splitlines():
        span, _, _, _, _, *path = line.split()
        yield range(*(int(end, 16) for end in span.split("-"))), " ".join(path)


def pointers_to_library(target):
    """How many words of the program and its C++ library point into the library."""
    library = [span for span, path in mappings(target) if LIBRARY.name in path]
    program, count = os.readlink(f"/proc/{target.pid}/exe"), 0
    callers = [span for span, path in mappings(target) if path == program or "stdc++" in path]
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        for span in callers:
            words = memoryview(os.pread(memory.fileno(), len(span), span.start)).cast("Q")
            count += sum(word in part for word in words for part in library)
    return count


def test_a_leak_among_a_million_pairs_a_second_comes_first(smolder, spawn, build):
    target = spawn(build("leaky"), 2, 1_000_000)
    profile = profile_of_work(smolder, target, "--heap-sample-bytes=32KiB")

    churned, leaked = map(int, target.stdout.split()[-2:])
    assert profile.total("inuse_space", within="leak") == pytest.approx(leaked, rel=0.1)
    assert profile.total("inuse_space", within="leak") > 0.99 * profile.total("inuse_space")
    assert profile.total("alloc_space", within="churn") == pytest.approx(churned, rel=0.1)


@pytest.mark.parametrize("flags", [("-Wl,-z,lazy",), ("-Wl,-z,now", "-fno-plt"),
                                   ("-no-pie", "-fno-pie")], ids=["lazy", "relro", "no-pie"])
def test_eight_threads_are_exact(smolder, spawn, build, flags):
    target = spawn(build("heap_threads", *flags), CALLS)

    assert_exact_for_eight_threads(profile_of_work(smolder, target, EXACT))
    assert_ends_well(target)


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4",
                                       "libmimalloc.so.2"])
def test_new_and_delete_with_each_allocator(smolder, spawn, build_cxx, allocator):
    target = spawn(build_cxx("things"), env={"LD_PRELOAD": allocator}).expect("ready")
    if not any(allocator in path for _, path in mappings(target)):
        pytest.skip(f"needs {allocator}")
    if "mimalloc" in allocator:  # whose operator new aborts where it should throw
        target = spawn(build_cxx("things"), "no-failure", env={"LD_PRELOAD": allocator})

    assert figures(profile_of_work(smolder, target, EXACT), "make_things") == (
        100, 100_000, 10, 10_000)
    assert_ends_well(target)


def test_frees_by_a_pointer_by_libc_and_by_a_later_library_are_seen(smolder, spawn, build):
    target = spawn(build("injectee"), "indirect", build("injectee", "-shared", "-fPIC"))
    profile = profile_of_work(smolder, target, EXACT)

    assert figures(profile, "by_pointer") == (1, 100, 0, 0)
    assert figures(profile, "by_libc")[0] > 1 and figures(profile, "by_libc")[2:] == (1, 10)
    assert [profile.total(name, leaf="by_later_library")
            for name in ("alloc_space", "inuse_space")] == [300, 0]


def test_another_user_in_a_mount_namespace_without_our_files(smolder, spawn, build, open_dir):
    program = shutil.copy(build("heap_threads"), open_dir)
    script = ('mount -t tmpfs none "$0" && exec setpriv --reuid=65534 --regid=65534 '
              '--clear-groups "$@"')
    target = spawn(need("unshare"), "--mount", "sh", "-c", script, LIBRARY.parent, program, CALLS)

    assert_exact_for_eight_threads(profile_of_work(smolder, target, EXACT))


def test_leaving_undoes_it_and_coming_back_reuses_the_library(smolder, spawn, build):
    target = spawn(build("leaky", "-Wl,-z,now"), 0, 100).expect("ready")
    descriptors = os.listdir(f"/proc/{target.pid}/fd")

    running = start(smolder, target)
    assert pointers_to_library(target) == 2
    loaded = list(mappings(target))
    running.process.press_ctrl_c()
    running.finish()
    assert pointers_to_library(target) == 0

    daemon = smolder.daemon(INJECT, "--profile=memory", "--pid", target.pid)
    daemon.wait_for_window(1)
    smolder.capture(INJECT, "--pid", target.pid, "--duration=100ms", kinds=["memory"])
    assert pointers_to_library(target) == 2, "the daemon still needs it"
    daemon.stop()
    assert pointers_to_library(target) == 0
    assert list(mappings(target)) == loaded
    assert os.listdir(f"/proc/{target.pid}/fd") == descriptors
    assert_ends_well(target)


def test_a_process_that_preloaded_the_library_is_left_as_it_is(smolder, spawn, build):
    target = spawn(build("heap_threads"), CALLS, env={"LD_PRELOAD": str(LIBRARY)})

    assert_exact_for_eight_threads(profile_of_work(smolder, target, EXACT))
    assert pointers_to_library(target) > 0


def assert_refused(smolder, target, reason, *args):
    result = smolder.run("--oneshot", "--profile=memory", INJECT, "--pid", target.pid, *args)

    (line,) = [line for line in result.stderr.splitlines() if "cannot inject" in line]
    assert result.status == 1 and reason in line and "; " in line
    assert not any(LIBRARY.name in path for _, path in mappings(target))


@pytest.mark.parametrize("scene, reason", [
    ("handler", "in a signal handler"), ("exit", "was exiting"),
    ("fork", "in fork"), ("loader", "in the loader"), ("coroutine", "a coroutine's")])
def test_an_unsafe_state_is_refused(smolder, spawn, build, scene, reason):
    target = spawn(build("injectee"), scene).expect("ready")

    assert_refused(smolder, target, reason)
    assert_ends_well(target)


def test_a_filter_that_allows_our_calls_is_no_obstacle(smolder, spawn, build):
    target = spawn(build("injectee"), "indirect", build("injectee", "-shared", "-fPIC"),
                   env={"DEADLY_CALL": "101"})  # ptrace

    assert figures(profile_of_work(smolder, target, EXACT), "by_pointer") == (1, 100, 0, 0)
    assert "Seccomp:\t2" in Path(f"/proc/{target.pid}/status").read_text()
    assert_ends_well(target)


@pytest.mark.parametrize("name, number", [("memfd_create", 319), ("mprotect", 10)])
def test_a_filter_that_forbids_one_is_refused(smolder, spawn, build, name, number):
    target = spawn(build("injectee"), "idle", env={"DEADLY_CALL": str(number)}).expect("ready")

    assert_refused(smolder, target, f"its seccomp filter forbids {name}")
    assert_ends_well(target)


def test_the_stop_that_reads_a_filter_does_not_trip_it(spawn, build, rounds):
    assert rounds(spawn(build("leaky"), 0, 100).expect("ready"), 1).wait().status == 0  # indexes
    target = spawn(build("injectee"), "nanosleep", env={"DEADLY_CALL": "219"}).expect("ready")

    assert "forbids restart_syscall" in rounds(target, 1).wait().stderr
    assert target.wait().status == 0


def test_the_workers_of_a_named_process_are_injected_and_left(smolder, spawn, build):
    server = spawn(build("prefork", "-Wl,-z,now"), 20, 100).expect("ready")
    running = smolder.start_capture(INJECT, "--pid", server.pid, kinds=["memory"],
                                    terminal=True).wait_until_recording()
    server.stdin.close()
    wait_until(lambda: server.stdout.count(b".") == 20, "the workers to leak")
    running.process.signal(signal.SIGINT)
    profile = running.finish().profile
    workers = {sample.labels["pid"] for sample in profile.samples if "leak" in sample.names}

    assert_workers_are_sampled_apart(profile)
    assert profile.total("inuse_space", leaf="leak") == pytest.approx(2000 << 20, rel=0.1)
    for pid in workers:
        wait_until(lambda: not pointers_to_library(SimpleNamespace(pid=pid)), "the undoing", 10)


@pytest.mark.parametrize("args, cc, reason", [
    (("leaky", "-static"), "gcc", "statically linked"), (("leaky",), "musl-gcc", "musl"),
    (("injectee", "-DOWN_MALLOC"), "gcc", "its own malloc")], ids=["static", "musl", "own-malloc"])
def test_an_unfit_program_is_refused(smolder, spawn, build, args, cc, reason):
    assert_refused(smolder, spawn(build(*args, cc=cc), "indirect", 1).expect("ready"), reason)


def test_an_excluded_process_is_left_alone(smolder, spawn, build):
    target = spawn(build("leaky"), 0, 100).expect("ready")

    assert_refused(smolder, target, "the rules leave it out", f"--exclude=pid={target.pid}")


def test_the_threads_of_go_are_refused(smolder, spawn, tmp_path):
    source = tmp_path / "main.go"
    source.write_text('package main\nimport "C"\nimport "os"\n'
                      'func main() { println("ready"); os.Stdin.Read(make([]byte, 1)) }')
    subprocess.run([need("go"), "build", source], cwd=tmp_path, check=True)
    target = spawn(tmp_path / "main").expect("ready")

    assert_refused(smolder, target, "no thread came to a safe place")
    assert_ends_well(target)


def test_an_unknown_libc_is_refused(smolder, spawn, build, tmp_path):
    libc = Path(subprocess.check_output(["gcc", "-print-file-name=libc.so.6"], text=True).strip())
    # The same code for a handler's return, in other bytes: mov $15, %eax; nop; nop; syscall.
    (tmp_path / libc.name).write_bytes(libc.read_bytes().replace(
        bytes.fromhex("48c7c00f0000000f05"), bytes.fromhex("b80f00000090900f05")))
    target = spawn(build("leaky"), 0, 100, env={"LD_LIBRARY_PATH": str(tmp_path)})

    assert_refused(smolder, target.expect("ready"), "not one that we know")


def test_a_stopped_or_traced_process_is_refused(smolder, spawn, build):
    target = spawn(build("leaky"), 0, 100).expect("ready")
    status = Path(f"/proc/{target.pid}/status")

    target.signal(signal.SIGSTOP)
    wait_until(lambda: "(stopped)" in status.read_text(), "it to stop")
    assert_refused(smolder, target, "it is stopped")
    target.signal(signal.SIGCONT)
    tracer = spawn(need("strace"), "-p", target.pid).expect("attached")
    assert_refused(smolder, target, f"already traced by pid {tracer.pid}")


def test_a_loader_that_fails_is_reported_and_leaves_nothing(smolder, spawn, build):
    target = spawn(need("unshare"), "--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"',
                   "sh", build("leaky"), 0, 100).expect("ready")

    assert_refused(smolder, target, "needs /proc mounted")
    assert sorted(os.listdir(f"/proc/{target.pid}/fd")) == ["0", "1", "2"]
    assert_ends_well(target)


def test_a_missing_library_is_reported(smolder, spawn, build, tmp_path):
    smolder.binary = shutil.copy(harness.BINARY, tmp_path)

    assert_refused(smolder, spawn(build("leaky"), 0, 100).expect("ready"), "make install")


@pytest.mark.parametrize("call", ["nanosleep", "epoll_wait", "futex"])
def test_a_wait_is_not_cut_short(spawn, build, rounds, call):
    assert rounds(spawn(build("leaky"), 0, 100).expect("ready"), 1).wait().status == 0  # indexes
    target = spawn(build("injectee"), call).expect("ready")
    driver = rounds(target, 3 if call == "epoll_wait" else 10**6)

    # Were a sleep to start again each time, it would never end.
    assert target.wait().status == 0
    assert int(target.stdout.split()[-1]) >= 1500
    assert driver.wait().stdout.count(b".") >= 3, driver.stderr


def test_rounds_on_a_busy_program_change_no_result(busy, rounds):
    for target in (busy("waits"), busy()):
        driver = rounds(target, ROUNDS).wait(timeout=harness.TIMEOUT + ROUNDS)

        assert driver.status == 0, driver.stderr + target.stderr
        assert driver.stdout.count(b".") == ROUNDS
        assert_ends_well(target)


@pytest.mark.parametrize("is_busy", [True, False], ids=["busy", "reading"])
def test_killing_the_tracer_at_any_moment_does_no_harm(spawn, build, busy, rounds, is_busy):
    for _ in range(max(ROUNDS // 8, 1)):
        target = busy() if is_busy else spawn(build("leaky"), 0, 100).expect("ready")
        for _ in range(6):
            driver = rounds(target, 10**6).expect("ready")
            time.sleep(random.uniform(0, 0.03 if is_busy else 0.003))
            assert driver.status is None, driver.stderr + target.stderr
            driver.signal(signal.SIGKILL)
            driver.wait()
        assert rounds(target, 1).wait().status == 0
        assert_ends_well(target)


def test_killing_the_agent_does_no_harm(smolder, busy):
    target = busy("waits")
    for _ in range(3):
        agent = smolder.start("--oneshot", "--profile=memory", INJECT, "--pid", target.pid)
        wait_until(lambda: pointers_to_library(target), "the redirection")
        time.sleep(random.uniform(0, 0.5))
        agent.signal(signal.SIGKILL)
        agent.wait()
        smolder.capture(INJECT, "--pid", target.pid, "--duration=100ms", kinds=["memory"])
        assert pointers_to_library(target) == 0
    assert_ends_well(target)
