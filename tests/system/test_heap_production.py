"""Heap profiles that stay on: the daemon's defaults, and page faults."""
import shutil
import signal

import pytest

import stacks
import window_file
from harness import FOREVER_MS, SECOND
from heap_figures import LIBRARY, MIB, ask, capture, figures, totals_printed


def assert_leak_stands_out(profile, leaked):
    assert profile.total("inuse_space", leaf="leak") == pytest.approx(leaked, rel=0.1)
    assert profile.total("inuse_space") - profile.total("inuse_space", leaf="leak") < leaked / 50


def test_a_leak_among_a_million_pairs_a_second_by_preload(smolder, build):
    result = capture(smolder, "--heap-sample-bytes=32KiB", "--", build("leaky"), 2, 1_000_000)
    churned, leaked = totals_printed(result.stdout)

    assert_leak_stands_out(result.profile, leaked)
    assert result.profile.total("alloc_space", leaf="churn") == pytest.approx(churned, rel=0.05)


def test_large_sites_are_within_five_percent_at_the_default_rate(smolder, build):
    result = capture(smolder, "--", build("steady"), FOREVER_MS, 50, 24)

    allowed = 30_000 + 2000 * result.profile.duration_nanos / SECOND
    assert result.stats["heap_samples_taken"] < allowed, "it thins out rather than slow the loop"
    # Of 49,000 samples, the last 40% are thinned. That makes 5% about five standard deviations.
    for site, size in zip(("small", "large"), totals_printed(result.stdout)):
        assert result.profile.total("alloc_space", leaf=site) == pytest.approx(size, rel=0.05)


def memory_profiles(windows):
    return [window.profiles["memory"] for window in windows if "memory" in window.profiles]


def test_the_daemon_takes_the_library_unasked_and_again_after_a_restart(smolder, spawn, build,
                                                                        cgroups, tmp_path):
    """The user is in a container, with a copy of the library that only it can see."""
    cgroup = cgroups.new(2)
    (tmp_path / "box").mkdir()
    script = f'''mount -t tmpfs none box; cp {LIBRARY} box
                 LD_PRELOAD=$PWD/box/{LIBRARY.name} exec "$0" 300 200000'''
    user = spawn(*cgroups.command(cgroup, "unshare", "--mount", "sh", "-ec", script,
                                  build("leaky")), cwd=tmp_path).expect("ready")
    plain = spawn(*cgroups.command(cgroup, build("breakpoints"))).expect("ready")
    user.stdin.write(b"x")

    for _ in range(2):
        shutil.rmtree(smolder.state_dir, ignore_errors=True)
        daemon = smolder.daemon("--cgroup", cgroup, "--heap-sample-bytes=32KiB")
        daemon.wait_for_window(3)
        assert ask(plain) == "clean"
        # The last snapshot is taken just after the last window, and would have newer blocks too.
        user.signal(signal.SIGSTOP)
        profiles = memory_profiles(daemon.stop().windows)
        user.signal(signal.SIGCONT)

        in_use = [profile.total("inuse_space", leaf="leak") for profile in profiles]
        allocated = sum(profile.total("alloc_space", leaf="leak") for profile in profiles)
        assert in_use == sorted(in_use) and in_use[-1] == allocated > MIB
        assert stacks.pids(profiles[-1]) == {user.pid}


def whole_namespace(smolder, spawn, tmp_path, script, *flags):
    """Runs the daemon on everything in a new PID namespace, between two halves of a script.

    The second may call `windows N`, which waits for N more. A process that uses little CPU is
    noticed only when a window closes, so it takes three to be sure of one that has it."""
    before, after = script
    agent = (f"{smolder.binary} --config= --cache-dir {smolder.cache_dir} --state-dir state "
             f"--interval 1s {' '.join(flags)}")
    process = spawn("unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", f"""
        stored() {{ ls state/windows 2>/dev/null | grep -c '[.]window$' || true; }}
        windows() {{
            wanted=$(($(stored) + $1))
            until [ $(stored) -ge $wanted ]; do kill -0 $agent; sleep 0.1; done
        }}
        {before}
        {agent} & agent=$!
        windows 1
        {after}
        kill $agent; wait $agent""", cwd=tmp_path).wait()
    assert process.status == 0, process.stderr
    return memory_profiles(window_file.read_all(tmp_path / "state"))


def test_the_daemon_finds_old_and_new_users_of_the_library(smolder, spawn, build, tmp_path):
    library = shutil.copy(LIBRARY, tmp_path)
    for name in ("old", "new", "plain"):
        shutil.copy(build("leaky"), tmp_path / name)
    profiles = whole_namespace(smolder, spawn, tmp_path, (
        f"LD_PRELOAD={library} ./old 60 200000 </dev/null & ./plain 60 200000 </dev/null &",
        f"LD_PRELOAD={library} ./new 60 200000 </dev/null & windows 3"))

    assert {sample.labels["comm"] for profile in profiles for sample in profile.samples} == {
        "old", "new"}


@pytest.mark.timed
def test_asked_for_everywhere_it_probes_those_that_grow(smolder, spawn, build, tmp_path):
    shutil.copy(build("leaky"), tmp_path / "growing")
    shutil.copy(build("steady"), tmp_path / "level")
    profiles = whole_namespace(smolder, spawn, tmp_path, (
        "./growing 60 8000 </dev/null & ./level 60000 100000 </dev/null &", "sleep 2.5"),
        "--profile=memory", "--heap-sample-bytes=4KiB")

    assert {sample.labels["comm"] for profile in profiles for sample in profile.samples} == {
        "growing"}
    assert figures(profiles[-1], "leak")[3] > 0


def test_a_volume_with_the_library_unmounts_after_its_users(smolder, spawn, build, tmp_path):
    (tmp_path / "volume").mkdir()
    profiles = whole_namespace(smolder, spawn, tmp_path, (
        f"mount -t tmpfs none volume; cp {LIBRARY} volume",
        f"""LD_PRELOAD=$PWD/volume/{LIBRARY.name} {build("leaky")} 60 200000 </dev/null &
            windows 3
            kill $!
            tries=0
            until umount volume; do [ $((tries += 1)) -lt 50 ]; sleep 0.2; done"""))

    assert profiles, "the library was probed"


def test_faults_show_what_makes_resident_memory_grow(smolder, build):
    profile = smolder.capture("--", build("grower"), 256, kinds=["faults"]).profile

    assert profile.sample_types == {"faults": "count"}
    assert profile.total("faults", leaf="grows") == pytest.approx(256 * MIB / 4096, rel=0.02)
    assert profile.total("faults", within="reuses") == 0
    assert {tuple(stacks.from_main(sample)) for sample in stacks.running(profile, "grows")} == {
        ("main", "grows")}
