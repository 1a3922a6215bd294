"""Runs a shell script as root on another kernel, in QEMU, with no need for KVM or privileges.

    out = guest.run(guest.Kernel("6.1"), "smolder --oneshot -o x.pb.gz -- work", tmp_path,
                    programs=[work])
    profile = pprof_file.read(out / "x.pb.gz")

The script runs under busybox's `sh -ex`, with smolder and `programs` on its PATH and `modules`
loaded in the order given; `spare_modules` wait in /modules. Whatever it leaves in its working
directory comes back. The guest has no network and no disk.
`make guest-kernels` fetches the kernels. For a series such as "6.1-arm64", smolder is the one from
`make arm64`, and `programs` must come from the kernel's `machine.cc`.
"""
import lzma
import re
import shutil
import stat
import subprocess
import warnings
from pathlib import Path, PurePosixPath

import pytest

from harness import BINARY

ARM64_SERIES = ("6.1-arm64", "6.12-arm64-16k")
# smolder takes a quarter at most. In less, copies that wait for a slow index run out of room.
MEMORY = "2G"
# A guest prints this on its console once it has booted, ahead of the script.
BOOTED = "the script starts"
BOOT_TRIES = 3
# await_fresh_windows COUNT STATE...: for windows that begin from now on, as storing can lag.
AWAIT_FRESH_WINDOWS = """
    await_fresh_windows() {
        now=$(date +%s) count=$1
        shift
        for state; do
            until ls $state/windows | awk -F- "/window$/ && \\$2 / 1e9 >= $now + 1 { n++ }
                                               END { exit n < $count }"; do sleep 0.2; done
        done
    }
"""


class X86:
    """This machine's own programs and libraries."""
    binary, cc, console = BINARY, ["cc"], "ttyS0"
    # With a thread for each CPU, QEMU 7 can go on running a breakpoint that the kernel has put in
    # its own code and taken out again, and the kernel dies of it ("Oops: int3").
    qemu = ["qemu-system-x86_64", "-accel", "tcg,thread=single"]

    def find(self, program):
        return shutil.which(program)

    def libraries(self, program):
        """From the path in the guest to the file here."""
        needed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        return {path: Path(path) for path in re.findall(r"(/\S+) \(0x", needed)}

    def serial_ports(self, console, archive):
        return ["-serial", f"file:{console}", "-serial", f"file:{archive}"]


class Arm64:
    """What `make arm64` has built, and the Debian packages that it has unpacked."""
    root = BINARY.parent / "guest/sysroot-arm64"
    binary = BINARY.parent / "arm64/smolder"
    cc, console = ["aarch64-linux-gnu-gcc", f"--sysroot={root}"], "ttyAMA0"
    # The architecture's own signing algorithm is very slow to emulate.
    qemu = ["qemu-system-aarch64", "-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off",
            "-accel", "tcg"]

    def _first(self, name, *directories):
        return next(path for directory in directories
                    if (path := self.root / directory / name).exists())

    def find(self, program):
        return self._first(program, "bin", "usr/bin")

    def libraries(self, program):
        found, waiting = {}, [program]
        for file in waiting:
            dynamic = subprocess.run(["readelf", "-d", file], capture_output=True, text=True).stdout
            for name in re.findall(r"NEEDED.*\[(.*)\]", dynamic):
                if f"/lib/{name}" not in found:
                    waiting.append(self._first(name, "lib/aarch64-linux-gnu",
                                               "usr/lib/aarch64-linux-gnu"))
                    found[f"/lib/{name}"] = waiting[-1]
        return found

    def serial_ports(self, console, archive):
        """The board has one port, ttyAMA0. The second of a card's is ttyS1."""
        return ["-serial", f"file:{console}", "-chardev", f"file,id=out,path={archive}",
                "-device", "pci-serial-2x,chardev2=out"]


class Kernel:
    """One that fetch-kernel has unpacked. The test is skipped if there is none."""

    def __init__(self, series):
        self.series = series
        self.root = BINARY.parent / "guest" / series
        self.machine = Arm64() if "arm64" in series else X86()
        self.image = next(self.root.glob("boot/vmlinuz-*"), None)
        if not self.image:
            pytest.skip(f"needs Debian's cloud kernel {series}, from `make guest-kernels`")

    def module(self, name):
        path, = self.root.rglob(f"{name}.ko*")
        return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()


class Initramfs:
    """A cpio archive in the "newc" format."""

    def __init__(self, machine=X86()):
        self._machine = machine
        self._entries = {}

    def add(self, path, data=b"", mode=stat.S_IFREG | 0o755):
        path = PurePosixPath(path)
        for parent in reversed(path.parents[:-1]):
            self._entries.setdefault(parent, (b"", stat.S_IFDIR | 0o755))
        self._entries[path] = (data, mode)

    def add_program(self, source, directory):
        """With the libraries that it links to."""
        source = Path(source)
        self.add(f"{directory}/{source.name}", source.read_bytes())
        for path, library in self._machine.libraries(source).items():
            self.add(path, library.read_bytes())

    def write(self, path):
        entries = [(str(name).lstrip("/"), *entry) for name, entry in self._entries.items()]
        with open(path, "wb") as file:
            for inode, (name, data, mode) in enumerate(entries + [("TRAILER!!!", b"", 0)], 1):
                name = name.encode() + b"\0"
                fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
                for part in (b"070701" + b"%08x" * len(fields) % fields + name, data):
                    file.write(part + bytes(-len(part) % 4))


def compile_program(name, directory, machine=X86()):
    """NAME.c, from this folder."""
    subprocess.run([*machine.cc, "-O1", "-fomit-frame-pointer", "-pthread", "-o", directory / name,
                    Path(__file__).with_name(f"{name}.c")], check=True)
    return directory / name


def _initramfs(kernel, script, programs, files, modules, spare_modules):
    machine = kernel.machine
    image = Initramfs(machine)
    for directory in ("/proc", "/sys", "/dev", "/tmp", "/var/cache", "/var/lib"):
        image.add(directory, mode=stat.S_IFDIR | 0o755)
    image.add("/init", Path(__file__).with_name("init").read_bytes())
    image.add_program(machine.find("busybox"), "/bin")
    for program in (machine.binary, machine.binary.with_name("libsmolder-heap.so"), *programs):
        image.add_program(program, "/usr/local/bin")
    for path, source in files.items():
        image.add(path, source.read_bytes())
    for name in (*modules, *spare_modules):
        image.add(f"/modules/{name}.ko", kernel.module(name))
    image.add("/script", "".join([f"insmod /modules/{name}.ko\n" for name in modules]
                                 + [f"echo {BOOTED}\n", script]).encode())
    return image


def boot(argv, console, timeout_s):
    """Runs QEMU, again if the guest's kernel died before the script started.

    An emulated CPU can run code that another is patching, as a kernel does all through its boot.
    A death after that is left to fail the test. The console shows if the test fails."""
    for _ in range(BOOT_TRIES):
        console.write_text("")
        try:
            subprocess.run(argv, stdin=subprocess.DEVNULL, timeout=timeout_s, check=True)
        finally:
            print(text := console.read_text(errors="replace"))
        if BOOTED in text or "Kernel panic" not in text:
            return
        warnings.warn("a guest's kernel died while it booted")


def run(kernel, script, work_dir, programs=(), modules=(), spare_modules=(), cpus=2,
        timeout_s=180, files=None):
    """Returns the directory of the script's files. `files` is from paths there to files here."""
    initrd, console, archive, out = (work_dir / name
                                     for name in ("initrd", "console", "out.tar.gz", "out"))
    _initramfs(kernel, script, programs, files or {}, modules, spare_modules).write(initrd)
    try:
        boot([*kernel.machine.qemu, "-smp", str(cpus), "-m", MEMORY,
              "-nodefaults", "-display", "none", "-no-reboot",
              *kernel.machine.serial_ports(console, archive),
              "-kernel", kernel.image, "-initrd", initrd,
              "-append", f"console={kernel.machine.console} quiet panic=-1 oops=panic "
                         "no_timer_check cryptomgr.notests tsc=reliable"], console, timeout_s)
    finally:
        initrd.unlink()
    if not archive.stat().st_size:
        pytest.fail(f"Linux {kernel.series} stopped before the script ended")
    out.mkdir()
    subprocess.run(["tar", "--no-same-owner", "-xmzf", archive, "-C", out], check=True)
    status = int((out / ".status").read_text())
    if status:
        pytest.fail(f"the script exited with {status} on Linux {kernel.series}")
    return out
