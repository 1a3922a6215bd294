"""Linux 5.10, which cannot walk stacks in BPF and is given perf's copies without being asked."""
import json
import re
import subprocess
from pathlib import Path

import pytest

import guest
import pprof_file
import window_file
from harness import check_accounts, need

pytestmark = pytest.mark.all_guests

SPIN_STACK = ["inner", "outer", "main"]
GO_PROGRAM = """
package main

import (
    "runtime"
    "time"
)

var kept []byte

//go:noinline
func keep() {
    for i := 0; i < 64; i++ {
        kept = make([]byte, 4<<20)
    }
}

func main() {
    runtime.MemProfile(nil, false)
    keep()
    runtime.GC()
    runtime.GC()
    println("ready")
    time.Sleep(time.Hour)
}
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """One boot serves every test. CPU 1 of three starts offline."""
    kernel, programs = guest.Kernel("5.10"), tmp_path_factory.mktemp("programs")
    (programs / "gopher.go").write_text(GO_PROGRAM)
    subprocess.run([need("go"), "build", "gopher.go"], cwd=programs, check=True)
    script = guest.AWAIT_FRESH_WINDOWS + """
        windows() { ls $1/windows | grep -c window; }
        echo 0 >/sys/devices/system/cpu/cpu1/online
        smolder doctor >doctor

        taskset -c 2 work spin &
        spinner=$!
        echo $spinner >spinner
        smolder --oneshot --duration 2s --pid $spinner -o pid.pb.gz 2>pid.log
        smolder --oneshot --duration 2s -o host.pb.gz --stats host.json
        mkdir /sys/fs/cgroup/chosen
        echo $spinner >/sys/fs/cgroup/chosen/cgroup.procs
        smolder --oneshot --duration 1s --cgroup /chosen -o cgroup.pb.gz
        kill $spinner

        smolder --oneshot --frequency 199 -o module.pb.gz -- \
            sh -c 'insmod /modules/brd.ko
                   for i in 1 2 3 4; do dd if=/dev/zero of=/dev/ram0 bs=1M count=16 oflag=direct
                   done'

        smolder --oneshot --profile memory -o heap.pb.gz -- \
            sh -c 'gopher 2>ready & until grep -q ready ready; do sleep 0.2; done
                   sleep 2; kill $!' 2>heap.log

        work spin &
        chosen=$!
        smolder --interval 1s --frequency 49 --state-dir hotplug-host &
        host=$!
        smolder --interval 1s --frequency 49 --state-dir hotplug-pid --pid $chosen &
        scoped=$!
        for state in hotplug-host hotplug-pid; do
            until [ "$(windows $state)" -ge 1 ]; do kill -0 $host $scoped; sleep 0.2; done
        done
        echo 1 >/sys/devices/system/cpu/cpu1/online
        echo 0 >/sys/devices/system/cpu/cpu2/online
        echo 1 >/sys/devices/system/cpu/cpu2/online
        taskset -p -c 1 $chosen
        taskset -c 2 work spin &
        echo $chosen $! >hotplug.pids
        await_fresh_windows 3 hotplug-host hotplug-pid
        kill $host $scoped
        wait $host
        wait $scoped
        kill $chosen $!
    """
    return guest.run(kernel, script, tmp_path_factory.mktemp("guest"), spare_modules=["brd"],
                     programs=[guest.compile_program("work", programs), programs / "gopher"],
                     cpus=3, timeout_s=400)


def user_names(sample):
    return [frame.name for frame in sample.frames if not frame.is_kernel]


def spinning_pids(profile):
    return {sample.labels["pid"] for sample in profile.samples
            if user_names(sample)[:3] == SPIN_STACK}


@pytest.mark.parametrize("scope", ["pid", "cgroup", "host"])
def test_stacks_are_whole_and_named(out, scope):
    profile = pprof_file.read(out / f"{scope}.pb.gz")
    samples = [sample for sample in profile.samples if sample.labels["comm"] == "work"]

    assert spinning_pids(profile) == {int((out / "spinner").read_text())}
    assert scope == "host" or samples == profile.samples
    for names in map(user_names, samples):
        assert names[:3] == SPIN_STACK
        assert names[-2:] == ["__libc_start_main", "_start"]


def test_whole_host_leaves_idle_time_out_and_loses_nothing_uncounted(out):
    profile = pprof_file.read(out / "host.pb.gz")

    assert profile.total("samples", within="do_idle") == 0
    check_accounts(json.loads((out / "host.json").read_text()), [profile])


def test_one_line_says_what_the_kernel_lacks_and_the_doctor_agrees(out):
    (line,) = [line for line in (out / "pid.log").read_text().splitlines() if "BPF" in line]
    report = (out / "doctor").read_text()

    assert "perf copies the stacks" in line and "lacks bpf_loop()" in line
    assert re.search("^warn +kernel +the kernel lacks bpf_loop", report, re.M)
    assert re.search("^warn +programs +perf copies the stacks", report, re.M)
    assert re.search("^ok +sampling", report, re.M)


def test_frame_in_a_module_that_was_loaded_later_is_named(out):
    frames = {(frame.name, frame.mapping.filename)
              for sample in pprof_file.read(out / "module.pb.gz").samples
              for frame in sample.frames if frame.is_kernel}

    assert ("brd_submit_bio", "[kernel:brd]") in frames


def test_go_heap_is_profiled_and_malloc_is_said_not_to_be(out):
    allocated = pprof_file.read(out / "heap.pb.gz").total("alloc_space", within="main.keep")

    assert allocated == pytest.approx(64 * (4 << 20), rel=0.05)
    assert (out / "heap.log").read_text().count("covers Go's heaps and not malloc") == 1


def test_cpus_that_are_new_or_came_back_within_a_window_are_sampled(out):
    on_new, on_returned = map(int, (out / "hotplug.pids").read_text().split())

    for state, pids in ("hotplug-host", {on_new, on_returned}), ("hotplug-pid", {on_new}):
        assert spinning_pids(window_file.read_all(out / state)[-2].profiles["cpu"]) == pids


def test_exec_on_a_new_cpu_does_not_lend_the_old_programs_names(tmp_path):
    for name, function in ("first", "never_called"), ("second", "after_exec"):
        subprocess.run([need("cc"), "-O1", "-no-pie", "-D_GNU_SOURCE", f"-DSECOND={function}", "-o",
                        tmp_path / name, Path(__file__).with_name("hidden_exec.c")], check=True)
    script = """
        echo 0 >/sys/devices/system/cpu/cpu1/online
        smolder --oneshot -o exec.pb.gz --stats exec.json -- first second
    """
    out = guest.run(guest.Kernel("5.10"), script, tmp_path,
                    programs=[tmp_path / "first", tmp_path / "second"])
    profile = pprof_file.read(out / "exec.pb.gz")

    assert profile.total("samples", within="never_called") == 0
    assert profile.total("samples", within="before_exec")
    assert profile.total("samples", within="after_exec")
    check_accounts(json.loads((out / "exec.json").read_text()), [profile])


def test_arm64_registers_and_signed_returns_in_perfs_copies(tmp_path):
    kernel = guest.Kernel("6.1-arm64")
    subprocess.run([*kernel.machine.cc, "-O1", "-fomit-frame-pointer", "-pthread",
                    "-mbranch-protection=standard", "-o", tmp_path / "work",
                    Path(__file__).with_name("work.c")], check=True)
    script = """
        work spin &
        smolder --unwinder perf --oneshot --duration 1s --pid $! -o pid.pb.gz
        kill $!
    """
    out = guest.run(kernel, script, tmp_path, programs=[tmp_path / "work"], timeout_s=400)
    names = [user_names(sample) for sample in pprof_file.read(out / "pid.pb.gz").samples]

    assert {(*stack[:3], stack[-1]) for stack in names} == {(*SPIN_STACK, "_start")}
