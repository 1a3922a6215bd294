"""What the heap tests share."""
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import pprof_file
from harness import BINARY, wait_until
from test_listen import Client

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


def tell(holder, line):
    """See programs/holder.c."""
    answer = f"ok {holder.stdout.count(b'ok') + 1}\n"
    holder.stdin.write(f"{line}\n".encode())
    holder.expect(answer)


def ask(process, byte=b"?"):
    """See programs/breakpoints.c."""
    answers = process.stdout.count(b"\n")
    process.stdin.write(byte)
    wait_until(lambda: process.stdout.count(b"\n") > answers, "an answer")
    return process.stdout.split()[-1].decode()


def growth_stacks(result):
    """The profile of page faults that comes unasked, or None."""
    path = Path(str(result.paths["memory"]).replace(".pb.gz", ".faults.pb.gz"))
    return pprof_file.read(path) if path.exists() else None


def metrics(daemon):
    return Client(daemon).get("/metrics")[1].decode()


def finish(running):
    running.process.signal(signal.SIGINT)
    return running.finish()


def profile_work(smolder, target, *args):
    """Captures a program that works after a byte of input, and then says "done"."""
    running = attach(smolder, target.expect("ready"), *args)
    target.stdin.write(b"x")
    target.expect("done")
    return finish(running)


def assert_workers_are_sampled_apart(profile):
    """For `prefork 20 100`. Errors would add up if each worker drew the same numbers."""
    leaked = Counter()
    for sample in profile.samples:
        if "leak" in sample.names:
            leaked[sample.labels["pid"]] += sample.values["alloc_space"]
    assert len(leaked) == 20
    assert len(set(leaked.values())) > 8
    assert leaked.total() == pytest.approx(2000 * MIB, rel=0.1)
