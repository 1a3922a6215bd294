"""What needs an older kernel, or a whole machine to itself."""
import json
import re

import pytest

import guest
import pprof_file
import window_file

SECOND_NS = 10**9
SPIN_STACK = ["inner", "outer", "main"]


@pytest.fixture(scope="module", params=["6.1", "6.12", *(
    pytest.param(series, marks=pytest.mark.all_guests) for series in guest.ARM64_SERIES)])
def kernel(request):
    return guest.Kernel(request.param)


@pytest.fixture(scope="module")
def work(kernel, tmp_path_factory):
    return guest.compile_program("work", tmp_path_factory.mktemp("programs"), kernel.machine)


@pytest.fixture(scope="module")
def out(kernel, work, tmp_path_factory):
    """One boot serves every test. CPU 1 of three is offline, and the work runs on the last."""
    script = guest.AWAIT_FRESH_WINDOWS + """
        echo 0 >/sys/devices/system/cpu/cpu1/online
        cat /sys/devices/system/cpu/online >online

        smolder --oneshot --profile memory --heap-sample-bytes 1 --heap-overhead off \
            --heap-mode uprobe -o heap.pb.gz -- \
            work allocate 'cat /proc/$(cut -d" " -f4 /proc/$PPID/stat)/fdinfo/* >fdinfo || true'

        smolder --oneshot --profile memory --heap-sample-bytes 1 -o preloaded.pb.gz -- \
            sh -c 'work allocate true; true'

        taskset -c 2 work spin &
        spinner=$!
        smolder --oneshot --duration 2s -o host.pb.gz
        renice -20 -p $spinner
        smolder --oneshot --duration 2s -o favoured.pb.gz
        renice 0 -p $spinner
        smolder --oneshot --duration 4s --pid $spinner -o spinner.pb.gz --stats spinner.json

        # At the default rate: an emulated CPU cannot finish many more copies than that.
        smolder --interval 1s --state-dir state --cache-dir /tmp/cold &
        until [ "$(ls state/windows | grep -c window)" -ge 4 ]; do kill -0 $!; sleep 0.5; done
        kill $!
        wait $!
        kill $spinner

        smolder --interval 1s --frequency 99 --state-dir hotplug &
        until [ "$(ls hotplug/windows | grep -c window)" -ge 1 ]; do kill -0 $!; sleep 0.2; done
        agent=$!
        echo 1 >/sys/devices/system/cpu/cpu1/online
        echo 0 >/sys/devices/system/cpu/cpu2/online
        echo 1 >/sys/devices/system/cpu/cpu2/online
        taskset -c 1 work spin &
        first=$!
        taskset -c 2 work spin &
        second=$!
        echo $first $second >hotplug.pids
        await_fresh_windows 3 hotplug
        kill $agent
        wait $agent
        kill $first $second

        mkdir cgroup
        mount -t cgroup2 none cgroup
        echo +cpu >cgroup/cgroup.subtree_control
        mkdir cgroup/limited
        echo 20000 >cgroup/limited/cpu.max
        work sleep &
        sleeper=$!
        sh -c 'echo $$ >cgroup/limited/cgroup.procs; exec work spin' &
        limited=$!
        smolder --oneshot --profile offcpu --duration 2s -o waits.pb.gz
        kill $sleeper $limited
        wait $sleeper $limited || true
        umount cgroup

        smolder --oneshot --frequency 499 -o module.pb.gz -- \
            sh -c 'for i in 1 2 3 4; do dd if=/dev/zero of=/dev/ram0 bs=1M count=16 oflag=direct
                   done'
    """
    return guest.run(kernel, script, tmp_path_factory.mktemp("guest"), programs=[work],
                     modules=["brd"], cpus=3, timeout_s=400)


def user_names(sample):
    return [frame.name for frame in sample.frames if not frame.is_kernel]


def spinner_samples(profile):
    return [sample for sample in profile.samples if sample.labels.get("comm") == "work"]


def test_whole_host_has_whole_named_stacks(out):
    samples = spinner_samples(pprof_file.read(out / "host.pb.gz"))
    assert samples
    for names in map(user_names, samples):
        assert names[:3] == SPIN_STACK
        assert names[-2:] == ["__libc_start_main", "_start"]


def test_stacks_are_walked_in_the_kernel(out):
    """Of one process, as under emulation the agent's own samples keep it from filling tables."""
    stats = json.loads((out / "spinner.json").read_text())
    spun = pprof_file.read(out / "spinner.pb.gz").total("samples", comm="work")
    assert stats["cpu_samples_walked_in_kernel"] > spun / 2


def test_idle_time_is_left_out(out):
    profile = pprof_file.read(out / "host.pb.gz")
    assert profile.total("samples", within="do_idle") == 0
    # Under emulation, the agent's own start-up is a large share.
    others = sum(sample.values["samples"] for sample in profile.samples
                 if not sample.labels["comm"].startswith("smolder"))
    assert profile.total("samples", comm="work") > 0.7 * others


def test_cpu_beyond_an_offline_one_is_sampled(out):
    """At an equal priority, the agent's indexing takes most of that CPU from the work."""
    assert (out / "online").read_text() == "0,2\n"
    profile = pprof_file.read(out / "favoured.pb.gz")
    # Emulated timers miss ticks when the machine outside is busy.
    assert 0.25 < profile.total("cpu", comm="work") / profile.duration_nanos < 1.05


@pytest.mark.parametrize("name", ["heap.pb.gz", "preloaded.pb.gz"])
def test_heap_counts_are_exact(out, name):
    assert_exact_heap(pprof_file.read(out / name))


def assert_exact_heap(profile):
    types = ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")
    totals = {function: [profile.total(each, within=function) for each in types]
              for function in ("keep", "churn", "in_thread")}
    assert totals == {"keep": [100, 100 * 1000, 100, 100 * 1000],
                      "churn": [200, 200 * 48, 0, 0],
                      "in_thread": [50, 50 * 256, 50, 50 * 256]}


def test_uprobes_are_multi_links_where_the_kernel_has_them(kernel, out):
    link_types = set(re.findall(r"link_type:\s+(\S+)", (out / "fdinfo").read_text()))
    assert link_types & {"perf", "uprobe_multi"}
    assert ("uprobe_multi" in link_types) == (kernel.series.split("-")[0] != "6.1")


def test_waits_have_their_stacks_and_reasons(out):
    profile = pprof_file.read(out / "waits.pb.gz")
    asleep = profile.total(within="__libc_start_main", comm="work", wait_reason="sleep")
    throttled = profile.total(within="outer", comm="work", wait_reason="throttled")

    assert 0.8 < asleep / profile.duration_nanos < 1.2
    assert 0.4 < throttled / profile.duration_nanos < 0.95
    assert profile.total(comm="kthreadd", wait_reason="sleep") == 0
    assert not any(sample.labels["comm"].startswith("smolder") and sample.names[0] == "[sleep]"
                   for sample in profile.samples)


def test_frame_in_a_module_is_named(out):
    frames = {(frame.name, frame.mapping.filename)
              for sample in pprof_file.read(out / "module.pb.gz").samples
              for frame in sample.frames if frame.is_kernel}
    assert ("brd_submit_bio", "[kernel:brd]") in frames


def test_daemon_windows_meet_on_the_interval(out):
    windows = window_file.read_all(out / "state")
    assert len(windows) >= 4
    for before, after in zip(windows, windows[1:]):
        assert before.time_nanos + before.duration_nanos == after.time_nanos
        # A window that an emulated agent closes half an interval late ends when it was closed.
        due = (before.time_nanos // SECOND_NS + 1) * SECOND_NS
        assert after.time_nanos == due or after.time_nanos > due + SECOND_NS // 2
    assert any(window.time_nanos % SECOND_NS == 0 for window in windows)


def test_the_daemons_stacks_are_whole_from_its_first_window_with_a_cold_cache(out):
    samples = [sample for window in window_file.read_all(out / "state")
               for sample in spinner_samples(window.profiles["cpu"])]

    assert {(*user_names(sample)[:3], sample.names[-1]) for sample in samples} == {
        (*SPIN_STACK, "_start")}


def test_cpus_that_come_online_later_are_sampled(out):
    pids = {sample.labels["pid"] for window in window_file.read_all(out / "hotplug")
            for sample in spinner_samples(window.profiles["cpu"])
            if user_names(sample)[:3] == SPIN_STACK}
    assert pids == set(map(int, (out / "hotplug.pids").read_text().split()))
