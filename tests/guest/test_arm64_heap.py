"""The heap library on arm64: injected into waiting and busy programs, and preloaded."""
import shutil
import subprocess

import pytest

import guest
import harness
import pprof_file
from heap_figures import figures

pytestmark = pytest.mark.all_guests

WAITS = "nanosleep", "epoll_wait", "futex"
RESTART_SYSCALL, PTRACE = 128, 117


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("programs")
    for name, source, *flags in (("injectee", "injectee"), ("bindings", "bindings"),
                                 ("registers", "registers"),
                                 ("later.so", "injectee", "-shared", "-fPIC"),
                                 ("plugin.so", "bindings", "-DPLUGIN", "-shared", "-fPIC")):
        subprocess.run([*guest.Arm64.cc, *harness.Builder.FLAGS, "-mbranch-protection=standard",
                        harness.HERE / f"programs/{source}.c", *flags, "-o", directory / name],
                       check=True)
    shutil.copy(guest.Arm64.binary.with_name("inject-rounds"), directory)
    return list(directory.iterdir())


@pytest.fixture(scope="module", params=guest.ARM64_SERIES)
def out(request, programs, tmp_path_factory):
    script = f"""
        await() {{ until grep -q "$1" "$2"; do sleep 0.1; done; }}
        start() {{ log=$1; shift; : >$log; env "$@" <in >$log 3>&- & await ready $log; }}
        rounds() {{ inject-rounds $! $1 /var/cache/smolder; }}
        mkfifo in; exec 3<>in

        start indirect.log DEADLY_CALL={PTRACE} injectee indirect /usr/local/bin/later.so
        target=$!
        smolder --oneshot --profile memory --heap-mode inject --heap-sample-bytes 1 \
            --pid $target -o injected.pb.gz 3>&- &
        until grep -q smolder-heap /proc/$target/maps; do kill -0 $!; sleep 0.2; done
        sleep 5; echo >&3; await done indirect.log; echo >&3; wait $target; wait $!

        for call in {" ".join(WAITS)}; do
            start $call.log WAIT_MS=8000 injectee $call; rounds 2 >$call.rounds; wait $!
        done
        start filtered.log WAIT_MS=8000 DEADLY_CALL={RESTART_SYSCALL} injectee nanosleep
        rounds 1 2>refusal.log || true; wait $!

        start registers.log registers; target=$!
        rounds 20 >registers.rounds
        for pause in 0.01 0.02 0.03 0.05 0.07 0.11 0.13 0.17; do
            : >killed; inject-rounds $target 100000 /var/cache/smolder >killed &
            await ready killed; sleep $pause; kill -9 $!; wait $! || true
        done
        kill -USR1 $target; wait $target
        exec 3>&-; rm in

        smolder --oneshot --profile memory --heap-sample-bytes 1 -o preloaded.pb.gz -- \
            bindings /usr/local/bin/plugin.so </dev/null
    """
    return guest.run(guest.Kernel(request.param), script, tmp_path_factory.mktemp("guest"),
                     programs=programs, timeout_s=600)


def test_a_filtered_process_is_injected(out):
    profile = pprof_file.read(out / "injected.pb.gz")

    assert figures(profile, "by_pointer") == (1, 100, 0, 0)
    assert figures(profile, "by_libc")[2:] == (1, 10)


@pytest.mark.parametrize("call", WAITS)
def test_a_wait_is_not_cut_short(out, call):
    assert int((out / f"{call}.log").read_text().split()[-1]) >= 8000
    assert (out / f"{call}.rounds").read_text().count(".") == 2


def test_the_stop_that_reads_a_filter_does_not_trip_it(out):
    assert "forbids restart_syscall" in (out / "refusal.log").read_text()
    assert int((out / "filtered.log").read_text().split()[-1]) >= 8000


def test_a_busy_thread_keeps_its_registers_even_if_the_tracer_dies(out):
    assert (out / "registers.rounds").read_text().count(".") == 20
    assert "intact" in (out / "registers.log").read_text()


def test_the_preloaded_library_sees_deep_binding(out):
    profile = pprof_file.read(out / "preloaded.pb.gz")

    assert figures(profile, "plugin_leak") == (200, 101_600, 100, 100_000)
    assert profile.total("inuse_space", leaf="freed_by_handle") == 0
