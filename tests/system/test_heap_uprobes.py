"""Uprobes on allocators: what bounds their cost, and what is shown when they have to come off."""
import signal

import pytest

import stacks
from harness import SECOND, proc_texts, wait_until
from heap_figures import (EVERY_CALL, LIBRARY, MIB, UPROBES, ask, attach, capture, figures, finish,
                          growth_stacks, metrics, profile_work, tell, totals_printed)

PLUGIN = "-shared", "-fPIC"
ALLOWED_MS = 500  # in ten seconds of one CPU


@pytest.fixture
def pair_ns(smolder, build):
    """What the probes add to a malloc and its free, which varies severalfold between machines."""
    result = capture(smolder, UPROBES, "--heap-overhead=off", "--", build("steady"), 200, 0)
    small, large = totals_printed(result.stdout)
    return 200e6 / (small / 300 + large / 900)


def leak_at(smolder, spawn, build, cgroups, quota, pairs_a_second, seconds):
    command = build("leaky"), seconds, int(pairs_a_second)
    if quota:
        command = cgroups.command(cgroups.new_throttled(quota), *command)
    target = spawn(*command)
    result = profile_work(smolder, target, "--heap-sample-bytes=1")
    return result, totals_printed(target.stdout)[1]


@pytest.mark.parametrize("quota", [None, 0.1])
def test_a_slow_leak_is_whole(smolder, spawn, build, cgroups, pair_ns, quota):
    result, leaked = leak_at(smolder, spawn, build, cgroups, quota,
                             0.008 * (quota or 1) * SECOND / pair_ns + 50, 2)

    assert result.stats["heap_targets_throttled"] == 0
    assert result.profile.total("inuse_space", leaf="leak") == leaked > 0
    assert result.profile.total("inuse_space", leaf="churn") == 0


def test_a_load_that_fits_one_cpu_is_too_much_for_a_tenth(smolder, spawn, build, cgroups, pair_ns):
    result, _ = leak_at(smolder, spawn, build, cgroups, 0.1, 0.015 * SECOND / pair_ns, 2)

    assert result.stats["heap_targets_throttled"] == 1


@pytest.mark.parametrize("quota", [1, 0.1])
def test_a_tight_loop_loses_at_most_a_twentieth_of_its_quota(smolder, spawn, build, cgroups, quota):
    target = spawn(*cgroups.command(cgroups.new_throttled(quota), build("breakpoints")))
    attach(smolder, target.expect("ready"))

    assert ask(target) == "probed"
    assert 0 < int(ask(target, b"a")) < ALLOWED_MS * quota


def test_probes_come_off_while_the_agent_is_stopped(smolder, spawn, build):
    target = spawn(build("breakpoints")).expect("ready")
    running = attach(smolder, target)
    assert ask(target) == "probed"
    running.process.signal(signal.SIGSTOP)

    assert int(ask(target, b"a")) < ALLOWED_MS
    running.process.signal(signal.SIGCONT)
    assert finish(running).stats["heap_targets_throttled"] == 1


def test_a_child_that_is_born_while_the_agent_is_stopped_is_freed(smolder, spawn, build):
    target = spawn(build("breakpoints")).expect("ready")
    running = attach(smolder, target)
    running.process.signal(signal.SIGSTOP)
    ask(target, b"f")

    assert int(ask(target, b"a")) < 3000


def test_a_frozen_agent_loses_its_probes_and_claims_no_leak(smolder, spawn, build, cgroups):
    target, watch = [spawn(build(name)).expect("ready") for name in ("holder", "breakpoints")]
    cgroup = cgroups.new(2)
    smolder.prefix = cgroups.command(cgroup)
    running = attach(smolder, target, "--pid", watch.pid)
    tell(target, "hold 100 1000000")
    (cgroup / "cgroup.freeze").write_text("1")
    try:
        assert int(ask(watch, b"a")) < 1500
        wait_until(lambda: (cgroup / "cgroup.procs").read_text().count("\n") and not any(
            "smolder-keeper\n" in proc_texts(pid, "comm")
            for pid in (cgroup / "cgroup.procs").read_text().split()), "the keeper to die")
        tell(target, "drop")
    finally:
        (cgroup / "cgroup.freeze").write_text("0")
    result = finish(running)

    assert not result.profile.samples and "its uprobes were taken off" in result.stderr


def test_two_targets_can_still_throw_through_operator_new(smolder, spawn, build):
    targets = [spawn(build("things", "-ljemalloc", cc="g++")).expect("ready") for _ in range(2)]
    running = attach(smolder, targets[0], "--pid", targets[1].pid, *EVERY_CALL)
    for target in targets:
        target.stdin.write(b"x")
        target.expect("done")

    assert figures(finish(running).profile, "make_things") == (200, 200_000, 20, 20_000)


def test_over_budget_nothing_is_guessed_and_the_advice_works(smolder, spawn, build):
    target = spawn(build("bursts"), 8)
    result = profile_work(smolder, target)
    leaked = 8 * 8000 * 1024

    assert not result.profile.samples
    assert growth_stacks(result).total("faults", leaf="second") * 4096 == pytest.approx(
        leaked, rel=0.1)
    assert f"--heap-mode inject --pid {target.pid}" in result.stderr
    assert "--heap-sample-bytes" not in result.stderr and "no samples lost" not in result.stderr

    profile = profile_work(smolder, spawn(build("bursts"), 8), "--heap-mode=inject",
                           "--heap-sample-bytes=32KiB").profile
    assert profile.total("inuse_space", leaf="second") == pytest.approx(leaked, rel=0.1)
    assert profile.total("alloc_space", leaf="first") / profile.total("alloc_space") == (
        pytest.approx(0.2, abs=0.02))


def test_earlier_windows_are_not_passed_off_as_the_whole_capture(smolder, spawn, build):
    target = spawn(build("holder")).expect("ready")
    running = attach(smolder, target)
    tell(target, "hold 10 4000000")
    running.process.expect("smolder: 11 of")
    tell(target, "hold 1000000 16")

    assert not finish(running).profile.samples


def test_a_stream_of_children_shares_one_budget(smolder, build):
    script = 'for i in $(seq 30); do "$0" 30 0; done </dev/null'
    result = capture(smolder, UPROBES, "--heap-sample-bytes=1", "--", "sh", "-c", script,
                     build("steady"))
    calls = sorted(int(line.split()[1]) for line in result.stdout.splitlines() if b"done" in line)

    # With a credit each, every one of them would be probed from its first moments to its last.
    assert calls[15] > calls[-1] / 5
    assert result.stats["heap_targets_unprobed"] + result.stats["heap_children_probed_late"] >= 30


def release(server, workers):
    server.stdin.close()
    wait_until(lambda: server.stdout.count(b".") == workers, "the workers to leak")


def test_every_worker_that_is_already_running_is_probed(smolder, spawn, build):
    server = spawn(build("prefork"), 300, 10).expect("ready")
    running = attach(smolder, server)
    release(server, 300)
    result = finish(running)

    assert len(stacks.pids(result.profile)) == 300
    assert result.profile.total("inuse_space", leaf="leak") == pytest.approx(3000 * MIB, rel=0.1)
    assert "no samples lost" in result.stderr


@pytest.mark.parametrize("script, children", [
    ('"$0" 200 10 <&3 &', 201), ('while [ $((i += 1)) -le 200 ]; do "$0" 0 10 <&3 & done;', 200),
], ids=["forked", "started"])
def test_every_new_worker_is_probed(smolder, spawn, build, script, children):
    # The shell starts nothing else, and stays: whether its exec counts would depend on a race.
    server = spawn("sh", "-c", f"read go; exec 3<&0; i=0; {script} wait", build("prefork"))
    daemon = smolder.daemon("--profile=memory", "--pid", server.pid, "--listen=0")
    server.stdin.write(b"\n")
    wait_until(lambda: f'late"}} {children}\n' in metrics(daemon), "every worker to be probed")
    release(server, 200)
    profile = daemon.stop().windows[-1].profiles["memory"]

    assert len({sample.labels["pid"] for sample in stacks.running(profile, "leak")}) == 200
    assert profile.total("inuse_space", leaf="leak") == pytest.approx(2000 * MIB, rel=0.1)


def test_a_child_that_cannot_be_probed_in_time_is_counted(smolder, build):
    result = capture(smolder, UPROBES, "--", "sh", "-c",
                     'for i in $1; do "$0" exit; done', build("life"), "1 " * 100)

    assert result.stats["heap_targets_unprobed"] + result.stats["heap_children_probed_late"] == 100


@pytest.mark.parametrize("kind", ["-DJEMALLOC", "-DMIMALLOC"])
def test_an_allocator_is_found_from_the_entry_points_that_it_kept(smolder, build, kind):
    profile = capture(smolder, *EVERY_CALL, "--", build("private_allocator", kind)).profile

    assert figures(profile, "plugin_run") == (200, 201_600, 100, 200_000)


@pytest.mark.parametrize("mode", ["auto", "inject"])
def test_allocators_in_later_libraries_are_probed_beside_the_library(smolder, spawn, build, mode):
    plugins = (build("private_allocator", "-DMIMALLOC", *PLUGIN),
               build("bindings", "-DPLUGIN", *PLUGIN))
    target = spawn(build("bindings"), *plugins,
                   env={"LD_PRELOAD": str(LIBRARY)} if mode == "auto" else {})
    running = attach(smolder, target.expect("ready"), f"--heap-mode={mode}", *EVERY_CALL)
    target.stdin.close()
    profile = running.finish().profile

    assert profile.total("inuse_space", leaf="plugin_run") == 200_000
    assert figures(profile, "plugin_leak") == (200, 101_600, 100, 100_000)


def test_a_deeply_bound_plugins_own_malloc_is_probed(smolder, build):
    own = build("bindings", "-DPLUGIN", "-DOWN_MALLOC", *PLUGIN)
    running = smolder.start_capture(*EVERY_CALL, "--", build("bindings"), own,
                                    build("bindings", "-DPLUGIN", *PLUGIN), kinds=["memory"])
    agent = running.process.expect("ready").pid
    wait_until(lambda: str(own) in "".join(proc_texts(agent, "fdinfo/*")), "the probes")
    running.process.stdin.close()
    result = running.finish()

    assert result.stats["heap_children_probed_late"] == 1
    for site in "own_plugin_leak", "plugin_leak":
        assert figures(result.profile, site) == (200, 101_600, 100, 100_000)


def test_breakpoints_are_in_the_target_alone_and_go_with_the_agent(smolder, spawn, build):
    target, forker, bystander = [spawn(build("breakpoints")).expect("ready") for _ in range(3)]
    running = attach(smolder, target, "--pid", forker.pid, "--no-children")

    assert list(map(ask, (target, forker, bystander))) == ["probed", "probed", "clean"]
    ask(forker, b"f")
    wait_until(lambda: ask(forker) == "clean", "the child to be freed", timeout=10)
    assert ask(target) == "probed"
    running.process.signal(signal.SIGKILL)
    wait_until(lambda: ask(target) == "clean", "the probes to go", timeout=10)


def test_a_library_left_by_an_injection_does_not_keep_uprobes_away(smolder, spawn, build):
    target = spawn(build("breakpoints")).expect("ready")
    smolder.capture("--heap-mode=inject", "--pid", target.pid, "--duration=10ms", kinds=["memory"])
    attach(smolder, target)

    assert ask(target) == "probed"
