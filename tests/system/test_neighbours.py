"""One process's excesses do not spoil the profiles of the others."""
import re
import signal
from pathlib import Path

import pytest

import stacks
import window_file
from harness import FOREVER_MS, wait_until
from test_jit import contained

MIB = 1 << 20
CHAIN = ["main", "outer", "middle", "inner"]


@pytest.fixture
def scope(cgroups):
    return cgroups.new(2)


def own_memory(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def samples_of(windows, process):
    return [sample for window in windows for sample in window.profiles["cpu"].samples
            if (sample.labels["pid"], sample.labels["comm"]) == (process.pid, "chain")]


def let_windows_pass(daemon, count=2):
    daemon.wait_for_window(len(daemon.window_paths()) + count)


@pytest.mark.parametrize("inside, starved, most_bytes",
                         [(True, False, 32 * MIB), (True, True, 32 * MIB), (False, False, 6 * MIB)],
                         ids=["in scope", "while starved", "out of scope"])
def test_beside_processes_with_60000_mappings(smolder, spawn, build, cgroups, scope, inside,
                                              starved, most_bytes):
    def start_service(name):
        return spawn(*cgroups.command(scope, build("chain"), FOREVER_MS),
                     env={"OTEL_SERVICE_NAME": name}).expect("ready")

    program = build("neighbour")
    daemon = smolder.daemon("--frequency=99", "--cgroup", scope)
    services = {"early": start_service("early")}
    let_windows_pass(daemon)
    before = own_memory(daemon.process.pid)
    argv = [program, "maps", 60000]
    if starved:
        daemon.process.signal(signal.SIGSTOP)
    hogs = [spawn(*(cgroups.command(scope, *argv) if inside else argv)) for _ in range(16)]
    for hog in hogs:
        hog.expect("ready")
    if starved:
        daemon.process.signal(signal.SIGCONT)
    services["late"] = start_service("late")
    let_windows_pass(daemon, 3)
    growth = own_memory(daemon.process.pid) - before
    windows = daemon.stop().windows

    for name, service in services.items():
        # Its first sample may be from before main.
        samples = [sample for sample in samples_of(windows, service)
                   if stacks.TRUNCATED in sample.names or not {
                       "_dl_start", "_dl_init", "load_elf_binary"} & set(sample.names)]
        whole = [sample for sample in samples if stacks.from_main(sample)[:4] == CHAIN
                 and stacks.TRUNCATED not in sample.names]
        assert {sample.labels["service_name"] for sample in samples} == {name}
        assert stacks.count(whole) >= 0.99 * stacks.count(samples) > 50
    assert growth < most_bytes
    assert inside or daemon.stats["mappings_dropped"] == 0


def test_a_process_with_60000_mappings_has_whole_stacks_itself(smolder, spawn, build):
    hog = spawn(build("neighbour"), "maps", 60000).expect("ready")
    profile = smolder.capture("--memory-limit=128MiB", "--frequency=999", "--duration=1s", "--pid",
                              hog.pid).profile
    working = stacks.running(profile, "work")

    assert {(stacks.user_names(sample)[0], *stacks.from_main(sample)) for sample in working} == {
        ("_start", "main", "work")}


def test_a_small_perf_map_is_read_beside_many_large_ones(smolder, spawn, build, cgroups, scope):
    def start(nr_names):
        return spawn(*cgroups.command(scope, *contained(build("neighbour"), "names", nr_names)),
                     env={"OTEL_SERVICE_NAME": f"names-{nr_names}"}).expect("ready")

    def callers_of_work():
        return {stacks.user_names(sample)[-2] for window in window_file.read_all(smolder.state_dir)
                for sample in stacks.running(window.profiles["cpu"], "work")
                if sample.labels["service_name"] == "names-500"}

    daemon = smolder.daemon("--frequency=199", "--memory-limit=256MiB", "--cgroup", scope)
    for _ in range(24):
        start(50000)
    let_windows_pass(daemon, 4)
    start(500)

    assert wait_until(callers_of_work, "a window of the newcomer") == {"hot"}


def test_a_flood_of_other_samples_costs_no_cpu_sample(smolder, spawn, build):
    target = spawn(build("faulting"))
    running = smolder.start_capture("--frequency=99", "--fault-period=1", "--pid", target.pid,
                                    kinds=("cpu", "faults"), terminal=True).wait_until_recording()
    running.process.signal(signal.SIGSTOP)
    target.await_cpu(0.5)
    stats = running.resume_and_finish().stats

    assert stats["lost_ring_full"] > 1000
    assert stats["cpu_samples_whole"] == stats["cpu_samples_taken"] > 40


def test_one_process_keeps_all_of_60000_mappings(smolder, spawn, build):
    hog = spawn(build("neighbour"), "maps", 60000).expect("ready")
    daemon = smolder.daemon("--frequency=99", "--profile=cpu,offcpu", "--pid", hog.pid)
    let_windows_pass(daemon, 2)

    assert own_memory(daemon.process.pid) > 60000 * 100
    assert daemon.stop().stats["mappings_dropped"] == 0
