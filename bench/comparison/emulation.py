"""Runs a command in a QEMU guest whose disk has this machine's files, at their own paths."""
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Iterable

from comparison import programs

TOOLS = ["busybox", "env", "ldd", "nice", "unshare"]
INIT = """#!/bin/sh
export PATH={path} PYTHONDONTWRITEBYTECODE=1
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t cgroup2 cgroup2 /sys/fs/cgroup
busybox mount -t tracefs tracefs /sys/kernel/tracing
busybox mount -t bpf bpf /sys/fs/bpf
busybox mount -t devtmpfs devtmpfs /dev 2>/dev/null
busybox ip link set lo up
{command} && : >{out}/finished
busybox sync
busybox reboot -f
"""


def _copy(root: Path, path: Path) -> None:
    """With each symbolic link on the way to it."""
    here = Path("/")
    for part in path.parts[1:]:
        here = Path(os.path.normpath(here / part))
        copy = root / here.relative_to("/")
        if here.is_symlink():
            if not copy.is_symlink():
                copy.symlink_to(os.readlink(here))
            _copy(root, here.parent / os.readlink(here))
            here = here.resolve()
        elif here.is_dir():
            copy.mkdir(exist_ok=True)
        elif not copy.exists():
            shutil.copy2(here, copy)


def _debug_file(path: str) -> list[str]:
    notes = subprocess.run(["readelf", "-n", path], capture_output=True, text=True).stdout
    return [name for a, b in re.findall(r"Build ID: (..)(\w+)", notes)
            if os.path.exists(name := f"/usr/lib/debug/.build-id/{a}/{b}.debug")]


def _fill(root: Path, executables: Iterable[str], trees: Iterable[Path]) -> None:
    python = Path(programs.find("python3")).resolve().name
    files = {*executables, *map(programs.find, TOOLS), "/bin/sh",
             *map(str, Path("/usr/lib").glob("*/libcurl*.so.4")),
             *map(str, Path("/usr/lib", python, "lib-dynload").glob("*.so"))}
    files |= {library for file in files for library in programs.libraries(file)}
    files |= {debug for file in files for debug in _debug_file(file)}
    for tree in (*trees, Path("/usr/lib", python)):
        files |= {str(path) for path in tree.rglob("*") if path.exists()
                  and not {"test", "site-packages"} & set(path.relative_to(tree).parts)}
    for file in (*files, "/etc/ld.so.cache"):
        _copy(root, Path(file))
    for directory in ("proc", "sys", "dev", "tmp"):
        (root / directory).mkdir(exist_ok=True)


def run(kernel: Path, argv: list[str], executables: Iterable[str], trees: Iterable[Path],
        out: Path, scratch: Path) -> None:
    """The command starts with the directory `out` as it is here, and its additions come back."""
    root, disk = scratch / "root", scratch / "disk"
    root.mkdir()
    _fill(root, executables, [*trees, out])
    (root / "init").write_text(INIT.format(path=programs.PATH, command=shlex.join(argv),
                                           out=shlex.quote(str(out))))
    (root / "init").chmod(0o755)
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", root, disk, "4G"],
                   stdout=subprocess.DEVNULL, check=True)
    # The cloud kernels have NVMe and ext4 built in, so they need no initramfs. With a thread for
    # each CPU, QEMU 7 can run a breakpoint that the kernel has removed, and the kernel dies of it.
    subprocess.run(["qemu-system-x86_64", "-accel", "tcg,thread=single", "-smp", "2", "-m", "4096",
                    "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
                    "-kernel", kernel, "-device", "nvme,drive=disk,serial=1",
                    "-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe",
                    "-append", "console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests "
                               "tsc=reliable root=/dev/nvme0n1 rw rootwait init=/init"],
                   stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
    shutil.rmtree(out)
    subprocess.run(["/sbin/debugfs", "-R", f'rdump "{out}" "{out.parent}"', disk],
                   stderr=subprocess.DEVNULL, check=True)
    if not (out / "finished").exists():
        raise SystemExit("the guest's command has failed")
