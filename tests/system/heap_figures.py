"""What the heap tests share."""
import subprocess

from harness import BINARY

TYPES = ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")
EVERY_CALL = "--heap-sample-bytes=1", "--heap-overhead=off"
UPROBES = "--heap-mode=uprobe"
LIBRARY = BINARY.with_name("libsmolder-heap.so")
MIB = 1 << 20


def capture(smolder, *args, **options):
    return smolder.capture(*args, kinds=["memory"], stdin=subprocess.DEVNULL, **options)


def attach(smolder, target, *args):
    """Starts a capture of a process that is waiting for input."""
    return smolder.start_capture(*args, "--pid", target.pid, "--duration=5m", kinds=["memory"],
                                 terminal=True).wait_until_recording()


def figures(profile, function, **labels):
    return tuple(profile.total(name, within=function, **labels) for name in TYPES)


def totals_printed(stdout):
    """The numbers on a workload's "done" line."""
    return [int(word) for word in stdout.split(b"done")[1].split()]
