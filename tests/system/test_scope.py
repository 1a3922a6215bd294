"""Only the chosen processes are sampled. Each test keeps a busy bystander beside them."""
import signal

import pytest

import pprof_file
import stacks
from harness import FOREVER_MS, need, wait_until

BRIEFLY = ("--frequency=999", "--duration=500ms")
both_versions = pytest.mark.parametrize("version", [2, pytest.param(1, marks=pytest.mark.may_skip)])


@pytest.fixture(params=["auto", "perf"])
def smolder(smolder, request):
    """BPF filters the samples of every CPU, while perf's events go on the targets themselves."""
    smolder.unwinder = request.param
    return smolder


@pytest.fixture(autouse=True)
def bystander(root, burner):
    return burner()


def test_pids(smolder, burner):
    first, second = burner(), burner()
    profile = smolder.capture(*BRIEFLY, "--pid", first.pid, "--pid", second.pid).profile

    assert stacks.pids(profile) == {first.pid, second.pid}


def test_a_pid_covers_all_its_threads(smolder, spawn, build):
    target = spawn(build("threads"), FOREVER_MS, "red", "green")
    profile = smolder.capture(*BRIEFLY, "--pid", target.pid).profile

    assert {"red", "green"} <= {sample.labels["thread_name"] for sample in profile.samples}


@pytest.fixture
def master(spawn, build):
    """An idle shell with a busy grandchild. A line of input has it start a child, and then exit."""
    script = f"""sh -c '"$0" {FOREVER_MS} & echo $!; wait' "$0" &
                 read line; "$0" 300 >/dev/null & echo $!; wait $!"""
    return spawn("sh", "-c", script, build("chain")).expect("ready")


def printed_pids(process):
    return {int(word) for word in process.stdout.split() if word.isdigit()}


def test_a_pid_covers_its_descendants_present_and_future(smolder, master, bystander):
    running = smolder.start_capture("--frequency=999", "--pid", master.pid, terminal=True)
    running.wait_until_recording()
    master.stdin.write(b"\n")
    profile = running.finish().profile

    wait_until(lambda: len(printed_pids(master)) == 2, "both pids")
    for pid in printed_pids(master):
        assert profile.total("samples", within="outer", pid=pid) > 100
    assert stacks.pids(profile) <= printed_pids(master) | {master.pid}


def test_no_children_leaves_them_out(smolder, master):
    running = smolder.start_capture("--frequency=999", "--no-children", "--pid", master.pid,
                                    terminal=True).wait_until_recording()
    master.stdin.write(b"\n")

    assert stacks.pids(running.finish().profile) <= {master.pid}


def test_a_command_covers_its_descendants_even_when_orphaned(smolder, build, bystander):
    script = """"$0" 100 a; sh -c '"$0" 100 b; true' "$0"; (setsid "$0" 100 c &) | cat"""
    capture = smolder.capture("--frequency=999", "--", "sh", "-c", script, build("threads"))

    workers = {sample.labels["pid"] for sample in stacks.running(capture.profile, "worker")}
    assert workers == set(map(int, capture.stdout.split())) and len(workers) == 3
    assert bystander.pid not in stacks.pids(capture.profile)


@both_versions
def test_a_cgroup_covers_those_below_it_and_not_its_sibling(smolder, spawn, build, cgroups,
                                                            version):
    chosen, sibling = cgroups.new(version), cgroups.new(version)
    inside, below, _ = [spawn(*cgroups.command(path, build("chain"), FOREVER_MS)).expect("ready")
                        for path in (chosen, cgroups.new(version, chosen), sibling)]
    profile = smolder.capture(*BRIEFLY, "--cgroup", chosen).profile

    assert stacks.pids(profile) == {inside.pid, below.pid}
    assert stacks.share(profile, lambda sample: "outer" in sample.names) > 0.95


@both_versions
def test_a_cgroup_covers_processes_that_join_later(smolder, spawn, build, burner, cgroups, version):
    chosen, moved = cgroups.new(version), burner()
    running = smolder.start_capture("--frequency=999", "--cgroup", chosen, terminal=True)
    running.wait_until_recording()
    (chosen / "cgroup.procs").write_text(str(moved.pid))
    moved_at = moved.cpu_seconds
    # A cgroup that perf cannot follow is listed once a second.
    busy_s = 1.3 if (smolder.unwinder, version) == ("perf", 1) else 0.15
    born = spawn(*cgroups.command(chosen, build("chain"), int(busy_s * 1000))).wait()
    wait_until(lambda: moved.cpu_seconds > moved_at + busy_s, "the moved process to run")
    running.process.signal(signal.SIGINT)
    profile = running.finish().profile

    assert stacks.pids(profile) == {moved.pid, born.pid}
    for target in (moved, born):
        assert profile.total("samples", within="outer", pid=target.pid) > 70


def test_with_no_target_it_is_everything_in_its_pid_namespace_but_idle_time(smolder, spawn, build):
    script = f'"$0" {FOREVER_MS} >&2 & echo $!; exec "$@"'
    run = spawn(need("unshare"), "--pid", "--fork", "--mount-proc", "sh", "-c", script,
                build("chain"), smolder.binary, "--config=", "--cache-dir", smolder.cache_dir,
                "--unwinder", smolder.unwinder, "--oneshot", *BRIEFLY, "-o",
                smolder.directory / "x.pb.gz").wait()
    assert run.status == 0, run.stderr
    profile = pprof_file.read(smolder.directory / "x.pb.gz")

    assert {sample.labels["pid"] for sample in stacks.running(profile, "inner")} == {
        int(run.stdout)}
    assert max(stacks.pids(profile)) < 100
    assert profile.total("samples", within="do_idle") == 0


def test_a_capture_of_pids_ends_when_the_last_one_exits(smolder, burner):
    first, last = burner(), burner()
    running = smolder.start_capture("--frequency=999", "--duration=1h", "--pid", first.pid,
                                    "--pid", last.pid, terminal=True).wait_until_recording()
    first.signal(signal.SIGKILL)
    first.wait()
    last.await_cpu(0.2)
    assert running.process.status is None
    last.signal(signal.SIGKILL)
    profile = running.finish().profile

    for target in (first, last):
        assert profile.total("samples", within="outer", pid=target.pid) > 20


def test_a_cgroup_that_is_made_again_is_still_covered(smolder, spawn, build, cgroups):
    chosen = cgroups.new(2)
    running = smolder.start_capture("--frequency=999", "--cgroup", chosen, terminal=True)
    running.wait_until_recording()
    chosen.rmdir()
    chosen.mkdir()
    # Without BPF, the new cgroup and then its process can each take a second to be noticed.
    restarted = spawn(*cgroups.command(chosen, build("chain"), 3000)).wait()
    running.process.signal(signal.SIGINT)

    assert running.finish().profile.total("samples", pid=restarted.pid) > 200
