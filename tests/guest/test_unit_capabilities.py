"""Takes each capability from the unit in turn, to show what it is for."""
import re

import pytest

import guest
import packaging_files
import window_file
from test_systemd import machine_with_package

pytestmark = pytest.mark.all_guests

UNIT = (packaging_files.CHECKOUT / "systemd/smolder.service").read_text()
GRANTED = " ".join(re.findall(r"(?m)^CapabilityBoundingSet=(.*)", UNIT)).replace("CAP_", "").split()
# The last three are for other users' FUSE mounts, which tests/system/test_moved_code.py covers.
SPECIAL = ("SYS_ADMIN", "SYSLOG", "SETUID", "SETGID", "KILL")
SYS_ADMIN = 1 << 21

# One program is private to its user. Another is deleted, and was started by the loader, so that
# only map_files leads to it. Both are indexed beforehand, which is slow here; to find a file's
# index, the daemon must still open the file.
SCRIPT = """
    try() {
        name=$1
        shift
        printf '[Service]\\nRestart=no\\n' >/run/systemd/system/smolder.service.d/a.conf
        for cap; do
            echo "CapabilityBoundingSet=~CAP_$cap" >>/run/systemd/system/smolder.service.d/a.conf
        done
        systemctl daemon-reload
        systemctl reset-failed
        rm -rf /var/lib/smolder/windows
        mkdir $name
        if systemctl start smolder; then
            grep ^CapPrm "/proc/$(systemctl show smolder -p MainPID --value)/status" >$name/held
            await has_files 3 '/var/lib/smolder/windows/*.window'
            systemctl stop smolder
            cp -r /var/lib/smolder/windows $name
        fi
    }
    dpkg -i /smolder.deb
    systemctl stop smolder
    echo 'interval = 2s' >>/etc/smolder/smolder.conf
    mkdir /run/systemd/system/smolder.service.d
    install -o nobody -m 700 /home/work /opt/private
    (cat /home/work; echo) >/opt/deleted
    systemd-run --uid nobody -p CPUQuota=25% /opt/private spin
    systemd-run --uid nobody -p CPUQuota=25% /lib64/ld-linux-x86-64.so.2 /opt/deleted spin
    systemd-run -E LD_PRELOAD=/usr/lib/smolder/libsmolder-heap.so leaky 900 20000
    await sh -c 'grep -q /opt/deleted /proc/$(pgrep ld-linux)/maps'
    rm /opt/deleted
    smolder --oneshot --pid "$(pgrep -d, 'private|ld-linux')" --duration 2s -o /tmp/warm.pb.gz

    sysctl kernel.perf_event_paranoid=3
    try debian
    try debian-SYS_ADMIN SYS_ADMIN
    sysctl kernel.perf_event_paranoid=2
    try all
    try SYS_ADMIN SYS_ADMIN
"""


def boot(series, more, tmp_path_factory):
    machine = machine_with_package(tmp_path_factory.mktemp("capabilities"))
    return machine.run(guest.Kernel(series), SCRIPT + more)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return boot("6.12", "".join(f"try {name} SYS_ADMIN {name}\n" for name in GRANTED
                                if name not in SPECIAL), tmp_path_factory)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return boot("6.1", """
        echo 'unwinder = perf' >>/etc/smolder/smolder.conf
        try perf
        try perf-SYSLOG SYSLOG
    """, tmp_path_factory)


def what_works(directory):
    if not (directory / "windows").exists():
        return set()
    samples = [(kind, sample) for window in window_file.read_all(directory)
               for kind, profile in window.profiles.items() for sample in profile.samples]
    found = {"starts"}
    for kind, sample in samples:
        if any(frame.is_kernel and "[" not in frame.name for frame in sample.frames):
            found.add("kernel")
        if kind == "memory":
            found.add("heap")
        elif "inner" in sample.names and "_start" in sample.names:
            found.add("private" if sample.labels["comm"] == "private" else "deleted")
    return found


def holds_sys_admin(directory):
    return bool(int((directory / "held").read_text().split()[1], 16) & SYS_ADMIN)


EVERYTHING = {"starts", "heap", "kernel", "private", "deleted"}


@pytest.mark.parametrize("name", [name for name in GRANTED if name not in SPECIAL])
def test_something_breaks_without_each_capability(new, name):
    lost = {"BPF": "heap", "PERFMON": "starts", "SYS_PTRACE": "private",
            "DAC_READ_SEARCH": "private", "CHECKPOINT_RESTORE": "deleted"}

    assert lost[name] not in what_works(new / name)


def test_sys_admin_is_dropped_where_the_kernel_does_not_ask_for_it(new):
    assert what_works(new / "all") == what_works(new / "SYS_ADMIN") == EVERYTHING
    assert not holds_sys_admin(new / "all")


def test_debians_paranoia_asks_for_sys_admin(old, new):
    assert what_works(old / "debian") == what_works(new / "debian") == EVERYTHING
    assert what_works(old / "debian-SYS_ADMIN") == set()


def test_uprobes_without_multi_links_ask_for_sys_admin(old):
    assert what_works(old / "all") == EVERYTHING
    assert what_works(old / "SYS_ADMIN") == EVERYTHING - {"heap"}


def test_kernel_names_without_bpf_ask_for_syslog(old):
    assert what_works(old / "perf") == EVERYTHING - {"heap"}
    assert what_works(old / "perf-SYSLOG") == EVERYTHING - {"heap", "kernel"}
