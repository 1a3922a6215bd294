"""The Debian package, from installation to purge, under systemd."""
import re
import subprocess

import pytest

import debian
import guest
import harness
import packaging_files
import stacks
import window_file

pytestmark = pytest.mark.all_guests

LIFE = """
    show() { systemctl show smolder -p "$1" --value; }
    store=/var/lib/smolder/windows
    install -D -m 600 <(echo sesame) /etc/credstore/smolder.bearer-token

    dpkg -i /smolder.deb
    echo "$(show ActiveState) $(show UnitFileState) $(show StatusText)" >installed
    cmp /etc/smolder/smolder.conf /usr/share/smolder/smolder.conf
    systemd-analyze verify --man=no smolder.service >verify 2>&1
    systemd-analyze security smolder.service | tail -n 1 >exposure

    # Its program is where ProtectHome hides it from the agent.
    systemd-run --unit shop --uid nobody -p CPUQuota=30% /home/work spin
    systemd-run --unit cart -E LD_PRELOAD=/usr/lib/smolder/libsmolder-heap.so leaky 900 20000
    show MainPID >pids
    printf '%s\\n' 'url = http://localhost:4040' 'interval = 2s' 'backlog-rate = 100' \\
        'label = env=reloaded' >>/etc/smolder/smolder.conf
    systemctl reload smolder
    await has_files 4 "$store/*.unsent"

    cp /etc/smolder/smolder.conf good.conf
    echo 'frequency = fast' >>/etc/smolder/smolder.conf
    systemctl reload smolder || echo $? >bad-reload
    cp good.conf /etc/smolder/smolder.conf
    show MainPID >>pids

    stat -c '%U:%G %a' /var/lib/smolder $store $store/*.unsent | sort -u >modes
    as() { setpriv --reuid nobody --regid nogroup "$@" sh -c "cat $store/*.unsent" >/dev/null; }
    as --groups smolder
    as --clear-groups 2>stranger || true

    mkdir -p before/windows
    cp $store/*.unsent before/windows
    systemctl restart smolder
    show MainPID >>pids
    dpkg -i /newer.deb
    show MainPID >>pids
    cp /etc/smolder/smolder.conf upgraded.conf
    start_sink
    for window in before/windows/*; do
        await test -e "$store/$(basename "$window" .unsent).window"
    done
    systemctl stop shop cart

    systemctl stop smolder
    show Result >stopped
    printf '[Service]\\nWatchdogSec=6\\nRestartSec=0\\n' |
        install -D -m 644 /dev/stdin /run/systemd/system/smolder.service.d/a.conf
    systemctl daemon-reload
    systemctl start smolder
    sleep 9
    show NRestarts >restarts
    kill -STOP "$(show MainPID)"
    is_back() { [ "$(show NRestarts) $(show ActiveState)" = "1 active" ]; }
    await is_back

    dpkg -r smolder
    pgrep smolder >left || true
    ls /etc/smolder/smolder.conf $store >/dev/null
    dpkg -P smolder
    find /etc /var/lib /var/cache -iname 'smolder*' -not -path '/etc/credstore/*' >>left
"""


def machine_with_package(directory):
    machine = debian.Machine(directory)
    machine.add(packaging_files.deb(), "/")
    machine.add(guest.compile_program("work", directory), "/home")
    machine.add(harness.Builder(directory)("leaky"), "/usr/local/bin")
    return machine


def write_newer_package(tree, path):
    subprocess.run(["dpkg-deb", "-R", packaging_files.deb(), tree], check=True)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+1", control.read_text()))
    (settings,) = tree.glob("**/smolder/smolder.conf")
    settings.write_text(settings.read_text() + "#a-new-setting = 1\n")
    subprocess.run(["dpkg-deb", "-Znone", "-b", tree, path], check=True)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    machine = machine_with_package(tmp_path_factory.mktemp("systemd"))
    write_newer_package(machine.directory / "newer", machine.path("/newer.deb"))
    return machine.run(guest.Kernel("6.1"), LIFE)


def test_the_installed_package_starts_by_itself(out):
    assert (out / "installed").read_text() == "active enabled profiling\n"
    assert (out / "verify").read_text() == ""
    assert float(re.search(r"\d\.\d", (out / "exposure").read_text())[0]) < 4


def test_another_units_samples_are_labelled_whole_and_named(out):
    pushes = [push for push in debian.pushes(out) if push.labels["service_name"] == "shop"]
    samples = [sample for push in pushes for sample in push.profile.samples]

    assert stacks.count(samples) >= 10
    assert {tuple(stacks.from_main(sample)) for sample in samples} == {("main", "outer", "inner")}
    assert {stacks.user_names(sample)[0] for sample in samples} == {"_start"}
    assert {push.labels["unit"] for push in pushes} == {"shop.service"}


def test_kernel_frames_are_named(out):
    assert any(frame.is_kernel and "syscall" in frame.name for push in debian.pushes(out)
               for sample in push.profile.samples for frame in sample.frames)


def test_the_sandbox_refuses_nothing_that_the_daemon_needs(out):
    """dpkg and this script start many processes that exit before their files are opened."""
    assert not re.search("not implemented|not permitted|denied|Read-only",
                         (out / "journal").read_text())


def test_the_heap_library_works_through_the_sandbox(out):
    assert sum(push.profile.total("alloc_space", leaf="churn") for push in debian.pushes(out)
               if (push.labels["__name__"], push.labels["service_name"]) == ("memory", "cart"))


def test_a_reload_keeps_the_process_and_a_bad_file_fails_it(out):
    first, reloaded, restarted, upgraded = (out / "pids").read_text().split()

    assert first == reloaded and len({reloaded, restarted, upgraded, "0"}) == 4
    assert "reloaded" in {push.labels.get("env") for push in debian.pushes(out)}
    assert (out / "bad-reload").read_text() == "1\n"


def test_unsent_windows_and_settings_outlast_a_restart_and_an_upgrade(out):
    waiting = {window.time_nanos: window.profiles["cpu"].total("samples")
               for window in window_file.read_all(out / "before")}
    arrived = dict.fromkeys(waiting, 0)
    for push in debian.pushes(out):
        if push.labels["__name__"] != "process_cpu":
            continue
        # A window's parts may be a few milliseconds apart.
        for start in waiting:
            if abs(push.profile.time_nanos - start) < 1e8:
                arrived[start] += push.profile.total("samples")

    assert len(waiting) >= 4 and arrived == waiting
    assert (out / "upgraded.conf").read_text() == (out / "good.conf").read_text()
    assert (out / "stopped").read_text() == "success\n"


def test_a_credential_in_the_store_is_sent(out):
    assert {push.headers["authorization"] for push in debian.pushes(out)} == {"Bearer sesame"}


def test_only_root_and_the_group_can_read_the_store(out):
    assert (out / "modes").read_text() == "root:smolder 640\nroot:smolder 750\n"
    assert "Permission denied" in (out / "stranger").read_text()


def test_the_watchdog_restarts_only_a_daemon_that_hangs(out):
    assert (out / "restarts").read_text() == "0\n"
    assert "Watchdog timeout" in (out / "journal").read_text()


def test_a_purge_leaves_nothing(out):
    assert (out / "left").read_text() == ""
