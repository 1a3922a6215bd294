"""Runs a shell script as root in a guest with a disk, and Debian's systemd as PID 1.

    machine = debian.Machine(tmp_path)
    machine.add(program, "/usr/local/bin")
    out = machine.run(guest.Kernel("6.1"), "systemctl is-system-running >state")

It has crun, busybox and all that our package depends on, and no network. `await COMMAND...` repeats
a command until it succeeds, and `start_sink` starts a server that `pushes()` reads afterwards.
"""
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import guest
import harness
import packaging_files
from pyroscope_server import PyroscopeServer

UNIT = """
[Unit]
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'mkdir /out; cd /out; bash -ex /script; echo $? >.status; \\
    journalctl -b -u smolder -o cat >journal; sync'
StandardOutput=file:/dev/ttyS0
"""
PRELUDE = """
await() {
    set +x
    for _ in $(seq 400); do
        if "$@" >/dev/null 2>&1; then set -x; return; fi
        sleep 0.3
    done
    echo "timed out: $*"
    return 1
}
has_files() { [ "$(compgen -G "$2" | wc -l)" -ge "$1" ]; }
start_sink() { mkdir -p /out/requests; sink /out/requests & }
"""


def _archive():
    depends = subprocess.check_output(["dpkg-deb", "-f", packaging_files.deb(), "Depends"],
                                      text=True)
    packages = ",".join(sorted({"systemd", "crun", "busybox",
                                *re.findall(r"(?:^|, )([^ ,\n]+)", depends)}))
    path = harness.BINARY.parent / f"guest/debian-{hashlib.md5(packages.encode()).hexdigest()}.tar"
    if not path.exists():
        harness.need("mmdebstrap")
        subprocess.run([Path(__file__).with_name("fetch-debian"), path, packages], check=True)
    return path


class Machine:
    def __init__(self, directory):
        if os.geteuid() != 0:
            pytest.skip("needs root, to make a root file system")
        self.directory, self.root = directory, directory / "root"
        self.root.mkdir()
        subprocess.run(["tar", "-xpf", _archive(), "-C", self.root, "--exclude=./dev/*"],
                       check=True)
        self.write("/etc/systemd/system/script.service", UNIT)
        self.write("/etc/machine-id", "1" * 32 + "\n")
        self.write("/etc/hostname", "guest\n")
        self.add(guest.compile_program("sink", directory), "/usr/local/bin")

    def path(self, path):
        path = self.root / path.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, path, text):
        self.path(path).write_text(text)

    def add(self, source, directory):
        shutil.copy(source, self.path(f"{directory}/{source.name}"))

    def run(self, kernel, script, timeout_s=600):
        """Returns the directory of the script's files. The console shows if the test fails."""
        disk, console, out = (self.directory / name for name in ("disk", "console", "out"))
        self.write("/script", f"echo {guest.BOOTED} >/dev/console\n{PRELUDE}{script}")
        subprocess.run(["/sbin/mkfs.ext4", "-qd", self.root, disk, "1G"], check=True)
        shutil.rmtree(self.root)
        try:
            # The cloud kernels have NVMe and ext4 built in, so they need no initramfs.
            guest.boot([*guest.X86.qemu, "-smp", "2", "-m", "1536",
                        "-nodefaults", "-display", "none", "-no-reboot",
                        "-serial", f"file:{console}", "-kernel", kernel.image,
                        "-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe",
                        "-device", "nvme,drive=disk,serial=1",
                        "-append", "console=ttyS0 quiet panic=-1 oops=panic no_timer_check "
                                   "cryptomgr.notests tsc=reliable root=/dev/nvme0n1 rw "
                                   "rootwait init=/lib/systemd/systemd "
                                   "systemd.unit=script.service"], console, timeout_s)
            subprocess.run(["/sbin/debugfs", "-R", f"rdump /out {self.directory}", disk],
                           check=True)
        finally:
            disk.unlink()
        print((out / "journal").read_text())
        assert (out / ".status").read_text() == "0\n", "the script failed"
        return out


def pushes(out):
    """What the sink was sent, once our model of Pyroscope has accepted each request."""
    with PyroscopeServer() as server:
        for path in sorted(out.glob("requests/[0-9]*")):
            head, _, body = path.read_bytes().partition(b"\r\n\r\n")
            request, *lines = head.decode().split("\r\n")
            headers = {name.lower(): value
                       for name, value in (line.split(": ", 1) for line in lines)}
            server.handle(request.split()[1], headers, body)
        return server.accepted
