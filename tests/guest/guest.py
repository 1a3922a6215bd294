"""Runs a shell script as root on another kernel, in QEMU, with no need for KVM or privileges.

    out = guest.run(guest.Kernel("6.1"), "smolder --oneshot -o x.pb.gz -- work", tmp_path,
                    programs=[work])
    profile = pprof_file.read(out / "x.pb.gz")

The script runs under busybox's `sh -ex`, with smolder and `programs` on its PATH and `modules`
loaded in the order given; `spare_modules` wait in /modules. Whatever it leaves in its working
directory comes back. The guest has no network and no disk.
`make guest-kernels` fetches the kernels.
"""
import lzma
import re
import shutil
import stat
import subprocess
from pathlib import Path, PurePosixPath

import pytest

from harness import BINARY


class Kernel:
    """One that fetch-kernel has unpacked. The test is skipped if there is none."""

    def __init__(self, series):
        self.series = series
        self.root = BINARY.parent / "guest" / series
        self.image = next(self.root.glob("boot/vmlinuz-*"), None)
        if not self.image:
            pytest.skip(f"needs Debian's cloud kernel {series}, from `make guest-kernels`")

    def module(self, name):
        path, = self.root.rglob(f"{name}.ko*")
        return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()


class Initramfs:
    """A cpio archive in the "newc" format."""

    def __init__(self):
        self._entries = {}

    def add(self, path, data=b"", mode=stat.S_IFREG | 0o755):
        path = PurePosixPath(path)
        for parent in reversed(path.parents[:-1]):
            self._entries.setdefault(parent, (b"", stat.S_IFDIR | 0o755))
        self._entries[path] = (data, mode)

    def add_program(self, source, directory):
        """With the libraries that it links to, at their paths on this machine."""
        source = Path(source)
        self.add(f"{directory}/{source.name}", source.read_bytes())
        needed = subprocess.run(["ldd", source], capture_output=True, text=True).stdout
        for library in re.findall(r"(/\S+) \(0x", needed):
            self.add(library, Path(library).read_bytes())

    def write(self, path):
        entries = [(str(name).lstrip("/"), *entry) for name, entry in self._entries.items()]
        with open(path, "wb") as file:
            for inode, (name, data, mode) in enumerate(entries + [("TRAILER!!!", b"", 0)], 1):
                name = name.encode() + b"\0"
                fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
                for part in (b"070701" + b"%08x" * len(fields) % fields + name, data):
                    file.write(part + bytes(-len(part) % 4))


def compile_program(name, directory):
    """NAME.c, from this folder."""
    subprocess.run(["cc", "-O1", "-fomit-frame-pointer", "-pthread", "-o", directory / name,
                    Path(__file__).with_name(f"{name}.c")], check=True)
    return directory / name


def _initramfs(kernel, script, programs, modules, spare_modules):
    image = Initramfs()
    for directory in ("/proc", "/sys", "/dev", "/tmp", "/var/cache", "/var/lib"):
        image.add(directory, mode=stat.S_IFDIR | 0o755)
    image.add("/init", Path(__file__).with_name("init").read_bytes())
    image.add_program(shutil.which("busybox"), "/bin")
    for program in (BINARY, BINARY.with_name("libsmolder-heap.so"), *programs):
        image.add_program(program, "/usr/local/bin")
    for name in (*modules, *spare_modules):
        image.add(f"/modules/{name}.ko", kernel.module(name))
    image.add("/script", "".join([f"insmod /modules/{name}.ko\n" for name in modules]
                                 + [script]).encode())
    return image


def run(kernel, script, work_dir, programs=(), modules=(), spare_modules=(), cpus=2,
        timeout_s=180):
    """Returns the directory of the script's files. The console shows if the test fails."""
    initrd, console, archive, out = (work_dir / name
                                     for name in ("initrd", "console", "out.tar.gz", "out"))
    _initramfs(kernel, script, programs, modules, spare_modules).write(initrd)
    console.touch()
    try:
        subprocess.run(["qemu-system-x86_64", "-accel", "tcg", "-smp", str(cpus), "-m", "512",
                        "-nodefaults", "-display", "none", "-no-reboot",
                        "-serial", f"file:{console}", "-serial", f"file:{archive}",
                        "-kernel", kernel.image, "-initrd", initrd,
                        "-append", "console=ttyS0 quiet panic=-1 oops=panic no_timer_check "
                                   "cryptomgr.notests tsc=reliable"],
                       stdin=subprocess.DEVNULL, timeout=timeout_s, check=True)
    finally:
        initrd.unlink()
        print(console.read_text(errors="replace"))
    if not archive.stat().st_size:
        pytest.fail(f"Linux {kernel.series} stopped before the script ended")
    out.mkdir()
    subprocess.run(["tar", "--no-same-owner", "-xmzf", archive, "-C", out], check=True)
    status = int((out / ".status").read_text())
    if status:
        pytest.fail(f"the script exited with {status} on Linux {kernel.series}")
    return out
