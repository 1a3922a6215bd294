"""Each process gets the names of the file that it really maps, wherever that is or was."""
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import pprof_file
import stacks
from harness import FOREVER_MS, need, wait_until

OFTEN = "--frequency=999"
PRIVATE = ("unshare", "--mount", "sh", "-ec")


@pytest.fixture
def named(build):
    """Programs that differ in one function's name and in nothing else, build-id included."""
    return lambda name, *flags: build("named", f"-DNAME={name}", "-Wl,--build-id=0x5a5a5a", *flags)


def burners(profile, key):
    """For each value of the label `key`, the functions that main called to burn CPU."""
    found = {}
    for sample in profile.samples:
        names = stacks.from_main(sample)
        if names[:1] == ["main"] and names[1:2] in (["aaaa"], ["bbbb"]):
            assert stacks.TRUNCATED not in sample.names
            found.setdefault(sample.labels[key], set()).add(names[1])
    return found


def assert_all_named(profile, name, ms):
    assert profile.total("samples", within=name) > 0.6 * ms
    assert profile.total("samples", within=stacks.TRUNCATED) <= 0.02 * profile.total("samples")


def test_a_deleted_program_and_the_one_deployed_in_its_place(smolder, spawn, named, tmp_path):
    path = shutil.copy(named("aaaa"), tmp_path / "service")
    old = spawn(path, FOREVER_MS).expect("ready")
    os.replace(shutil.copy(named("bbbb"), tmp_path / "next"), path)
    new = spawn(path, FOREVER_MS).expect("ready")
    os.unlink(path)
    profile = smolder.capture(OFTEN, "--duration=400ms", "--pid", old.pid, "--pid", new.pid).profile

    assert burners(profile, "pid") == {old.pid: {"aaaa"}, new.pid: {"bbbb"}}
    assert not any("(deleted)" in frame.mapping.filename
                   for sample in profile.samples for frame in sample.frames if frame.mapping)


def test_a_program_in_a_memfd(smolder, build, named):
    smolder.forget_indexes()
    profile = smolder.capture(OFTEN, "--", build("from_memfd"), named("aaaa"), 200).profile

    assert_all_named(profile, "aaaa", 200)


@pytest.mark.parametrize("script", [
    'mount --bind "$1" "$0/decoy"; exec "$0/decoy" 200',
    'mount -t tmpfs none "$0"; cp "$1" "$0/decoy"; exec chroot "$0" /decoy 200',
    '''mount -t tmpfs none "$0"; cd "$0"; mkdir low up work root; cp "$1" low/decoy
       mount -t overlay -o lowerdir=low,upperdir=up,workdir=work none root
       cd root; mkdir old; pivot_root . old; exec /decoy 200''',
], ids=["bind-mount", "chroot", "overlay-root"])
def test_a_program_whose_path_means_another_file_to_us(smolder, named, tmp_path, script):
    (tmp_path / "box").mkdir()
    shutil.copy(named("bbbb", "-static"), tmp_path / "box/decoy")
    smolder.forget_indexes()
    profile = smolder.capture(OFTEN, "--", *PRIVATE, script, tmp_path / "box",
                              named("aaaa", "-static")).profile

    assert burners(profile, "comm") == {"decoy": {"aaaa"}}
    assert_all_named(profile, "aaaa", 200)


def test_a_program_in_a_container_is_named_after_it_has_exited(smolder, spawn, named, tmp_path):
    """The agent stands still for the program's whole life; only the container's shell is left."""
    (tmp_path / "box").mkdir()
    script = 'mount -t tmpfs none "$0"; cp "$1" "$0/job"; read x; "$0/job" 100; echo over; read x'
    running = smolder.start_capture(OFTEN, "--", *PRIVATE, script, tmp_path / "box", named("aaaa"),
                                    terminal=True).wait_until_recording()
    running.process.signal(signal.SIGSTOP)
    running.process.stdin.write(b"\n")
    running.process.expect("over").signal(signal.SIGCONT)
    seen = running.process.stderr.count("Ctrl-C")
    wait_until(lambda: running.process.stderr.count("Ctrl-C") > seen + 1, "the agent to catch up")
    running.process.stdin.write(b"\n")

    assert_all_named(running.finish().profile, "aaaa", 100)


def test_a_file_that_vanished_unseen_is_unnamed_and_never_its_successor(smolder, named, tmp_path):
    script = 'cp "$0" job; read x; ./job 100; cp "$1" job; echo over; read x'
    running = smolder.start_capture(OFTEN, "--", "sh", "-ec", script, named("aaaa"), named("bbbb"),
                                    terminal=True).wait_until_recording()
    running.process.signal(signal.SIGSTOP)
    running.process.stdin.write(b"\n")
    running.process.expect("over").signal(signal.SIGCONT)
    running.process.stdin.write(b"\n")
    capture = running.finish()

    unnamed = capture.profile.total("samples", within="[job]")
    assert unnamed > 60 and burners(capture.profile, "comm") == {}
    assert capture.stats["cpu_samples"] - capture.stats["cpu_samples_named"] >= unnamed


def test_two_files_with_one_path_one_inode_number_and_one_build_id(smolder, named, tmp_path):
    (tmp_path / "box").mkdir()
    script = """for program in "$1" "$2"; do
                    mount -t tmpfs none "$0"; cp -p "$program" "$0/app"; stat -c %i "$0/app"
                    "$0/app" 150 >/dev/null & echo $!; wait; umount -l "$0"
                done"""
    capture = smolder.capture(OFTEN, "--", *PRIVATE, script, tmp_path / "box", named("aaaa"),
                              named("bbbb"))
    first_inode, first, second_inode, second = map(int, capture.stdout.split())

    assert first_inode == second_inode
    assert burners(capture.profile, "pid") == {first: {"aaaa"}, second: {"bbbb"}}


def test_a_file_overwritten_in_place_between_runs(smolder, named):
    script = """for program in "$0" "$1" "$0"; do
                    cat "$program" >app; chmod +x app; touch -r "$0" app
                    ./app 150 >/dev/null & echo $!; wait
                done"""
    capture = smolder.capture(OFTEN, "--", "sh", "-ec", script, named("aaaa"), named("bbbb"))

    assert burners(capture.profile, "pid") == dict(
        zip(map(int, capture.stdout.split()), [{"aaaa"}, {"bbbb"}, {"aaaa"}]))


def test_a_fork_without_exec(smolder, build):
    capture = smolder.capture(OFTEN, "--", build("forks"), 150)
    parent, child = map(int, capture.stdout.split())

    for function, pid in (("in_parent", parent), ("in_child", child)):
        assert set(stacks.tally(stacks.running(capture.profile, function),
                                lambda sample: sample.labels["pid"])) == {pid}
        assert_all_named(capture.profile, function, 150)


@pytest.mark.parametrize("attach", [False, True], ids=["command", "pid"])
def test_a_main_thread_that_exits_while_others_work(smolder, spawn, build, tmp_path, attach):
    program = shutil.copy(build("orphaned"), tmp_path)
    if attach:
        target = spawn(program, FOREVER_MS).expect("ready")
        os.unlink(program)
        profile = smolder.capture(OFTEN, "--duration=600ms", "--pid", target.pid).profile
    else:
        profile = smolder.capture(OFTEN, "--", program, 200).profile

    assert_all_named(profile, "survivor", 50)


def test_a_reused_pid(smolder, spawn, named, tmp_path):
    """The agent runs in a PID namespace of its own, so the ids there are the ones that it sees."""
    for name in ("aaaa", "bbbb"):
        shutil.copy(named(name, "-no-pie"), tmp_path / f"is-{name}")
    script = """for name in aaaa bbbb aaaa bbbb; do
                    until echo 499 >/proc/sys/kernel/ns_last_pid
                          sh -c 'test $$ = 500 && exec "$0" 80' ./is-$name
                    do sleep 0.01; done  # one of the agent's helpers took it
                done"""
    process = spawn("unshare", "--pid", "--fork", "--mount-proc", smolder.binary, "--config=",
                    "--cache-dir", smolder.cache_dir, "--oneshot", OFTEN, "-o", "x.pb.gz", "--",
                    "sh", "-ec", script, cwd=tmp_path).wait()
    profile = pprof_file.read(tmp_path / "x.pb.gz")

    assert process.status == 0 and burners(profile, "pid") == {500: {"aaaa", "bbbb"}}
    assert burners(profile, "comm") == {"is-aaaa": {"aaaa"}, "is-bbbb": {"bbbb"}}
    for name in ("aaaa", "bbbb"):
        assert_all_named(profile, name, 160)


def test_nested_pid_namespaces_get_our_ids(smolder, spawn, named, cgroups):
    cgroup = cgroups.new(2)
    nested = ["unshare", "--pid", "--fork", "--kill-child"] * 2
    for name in ("aaaa", "bbbb"):
        spawn(*cgroups.command(cgroup, *nested, named(name), FOREVER_MS)).expect("ready")
    profile = smolder.capture(OFTEN, "--duration=400ms", "--cgroup", cgroup).profile

    found = burners(profile, "pid")
    assert len(found) == 2
    for pid, (name,) in found.items():
        assert Path(f"/proc/{pid}/exe").resolve() == named(name)
        assert Path(f"/proc/{pid}/status").read_text().split("NSpid:")[1].split()[2] == "1"


def assert_turns_are_whole_and_true(profiles):
    found = stacks.tally([sample for profile in profiles for sample in profile.samples
                          if sample.labels["comm"] == "plugin_host"],
                         lambda sample: stacks.TRUNCATED in sample.names
                         or tuple(stacks.from_main(sample)[:3]))
    old, new = found["main", "run", "old"], found["main", "run", "new"]

    assert found[True] <= 0.02 * (old + new)
    assert new / (old + new) == pytest.approx(0.25, abs=0.04)


@pytest.fixture
def turns(build):
    """One library runs three times as long as the other, so names that crossed would show."""
    plugins = [build("plugin", "-shared", "-fPIC", f"-DNAME={name}") for name in ("old", "new")]
    return [build("plugin_host"), 15, *[plugins[1], *[plugins[0]] * 3] * 30]


def test_libraries_that_take_turns_at_one_address(smolder, turns):
    capture = smolder.capture(OFTEN, "--", *turns)

    assert len(set(capture.stdout.split())) == 1
    assert_turns_are_whole_and_true([capture.profile])


def test_libraries_that_take_turns_under_the_daemon(smolder, spawn, cgroups, turns):
    cgroup = cgroups.new(2)
    daemon = smolder.daemon(OFTEN, "--cgroup", cgroup)
    spawn(*cgroups.command(cgroup, *turns)).wait()

    print({name: count for name, count in daemon.stop().stats.items() if "truncated" in name})
    assert_turns_are_whole_and_true(window.profiles["cpu"] for window in daemon.windows)


def test_500_runs_of_a_20_ms_program(smolder, named):
    smolder.forget_indexes()
    script = 'for i in $(seq 500); do "$0" 20; done >/dev/null'
    profile = smolder.capture("--", "sh", "-c", script, named("aaaa", "-static")).profile

    def is_whole_and_named(sample):
        return not any(name.startswith("[") for name in sample.names)
    own = [sample for sample in profile.samples if sample.labels["comm"] == "named"]
    assert stacks.count(own) > 600
    assert stacks.count(filter(is_whole_and_named, own)) >= 0.95 * stacks.count(own)


@pytest.mark.timed
def test_a_tmpfs_unmounts_after_200_programs_and_no_descriptor_is_left(smolder, spawn, named,
                                                                       cgroups, cleanup, tmp_path):
    cgroup, mount = cgroups.new(2), tmp_path / "mount"
    mount.mkdir()
    subprocess.run([need("mount"), "-t", "tmpfs", "none", mount], check=True)
    cleanup.callback(lambda: mount.is_mount() and subprocess.run(["umount", "-l", mount]))
    for nth in range(200):
        (mount / f"job-{nth}").write_bytes(named("aaaa").read_bytes() + b"%d" % nth)
        (mount / f"job-{nth}").chmod(0o755)
    daemon = smolder.daemon(OFTEN, "--cgroup", cgroup)
    daemon.wait_for_window(1)

    def descriptors():
        return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
    before = descriptors()
    script = 'for job in "$0"/*; do "$job" 5; done'
    spawn(*cgroups.command(cgroup, "sh", "-c", script, mount)).wait()
    daemon.wait_for_window(len(daemon.window_paths()) + 2)

    wait_until(lambda: subprocess.run(["umount", mount]).returncode == 0, "the unmount", timeout=10)
    wait_until(lambda: descriptors() <= before, "the descriptors to be closed", timeout=5)
    named_jobs = {sample.labels["comm"] for window in daemon.stop().windows
                  for sample in window.profiles["cpu"].samples if "aaaa" in sample.names}
    assert len(named_jobs) >= 190
