"""A host that hides its kernel's addresses, loads code late, and has a dead file system."""
import pytest

import guest
import stacks
import window_file


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    script = """
        windows() { ls state/windows | grep -c window || true; }
        await_windows() {
            goal=$(($(windows) + $1))
            until [ "$(windows)" -ge $goal ]; do kill -0 $agent; sleep 0.2; done
        }
        echo 2 >/proc/sys/kernel/kptr_restrict
        mkdir /mnt
        cp /usr/local/bin/work /tmp/other && echo >>/tmp/other
        dying_fs /tmp/other /mnt &
        server=$!
        until /mnt/stranded allocate true; do sleep 0.2; done
        /mnt/stranded spin &
        stranded=$!
        work spin &
        work=$!
        sleep 1
        kill -USR1 $server
        # An emulated CPU cannot run these beside the verifier and keep up with the samples.
        kill -STOP $stranded $work

        smolder --interval 1s --frequency 99 --state-dir state &
        agent=$!
        await_windows 1
        kill -CONT $stranded $work
        await_windows 3
        insmod /modules/brd.ko
        for i in 1 2 3 4 5 6; do dd if=/dev/zero of=/dev/ram0 bs=1M count=16 oflag=direct; done
        await_windows 3
        cut -d' ' -f1 /proc/uptime >times
        kill $agent
        wait $agent
        cut -d' ' -f1 /proc/uptime >>times
        kill -KILL $server $stranded
    """
    directory = tmp_path_factory.mktemp("guest")
    return guest.run(guest.Kernel("6.1"), script, directory,
                     programs=[guest.compile_program(name, directory)
                               for name in ("work", "dying_fs")],
                     modules=["fuse"], spare_modules=["brd"])


@pytest.fixture(scope="module")
def profiles(out):
    return [window.profiles["cpu"] for window in window_file.read_all(out / "state")]


def test_a_dead_mount_costs_only_its_own_names(profiles):
    stranded = [sample for profile in profiles for sample in profile.samples
                if sample.labels["comm"] == "stranded"]
    assert stranded and all("[stranded]" in sample.names for sample in stranded)
    assert {tuple(stacks.from_main(sample)) for profile in profiles for sample in profile.samples
            if sample.labels["comm"] == "work"} == {("main", "outer", "inner")}


def test_a_dead_mount_does_not_delay_sigterm(out):
    asked, gone = map(float, (out / "times").read_text().split())
    assert gone - asked < 5


def test_a_module_that_loads_later_is_named_although_addresses_are_hidden(profiles):
    assert ("brd_submit_bio", "[kernel:brd]") in {
        (frame.name, frame.mapping.filename) for profile in profiles
        for sample in profile.samples for frame in sample.frames if frame.is_kernel}
