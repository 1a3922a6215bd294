"""How each profiler is started: at the same rate, and at its cheapest that gives named stacks."""
import os
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

from comparison import isolation

HZ = 19
WINDOW_SECONDS = 10


@dataclass
class Site:
    """Where a profiler runs. Its working directory is empty."""
    cgroup: Path  # the load's
    port: int  # the receiver's, on loopback
    certificate: Path


@dataclass
class Profiler:
    name: str
    format: str  # a key of PRINTED or PUSHED in readers.py
    commands: Callable[[Site], list[list[str]]]  # a pipeline, whose first gets SIGINT
    pushes: bool = False  # a daemon, whose caches need time to fill; the others print
    prints_at_exit: bool = False
    in_namespace: bool = False
    environment: dict[str, str] = field(default_factory=dict)


def smolder(binary: Path, flags: str, in_namespace: bool) -> Profiler:
    return Profiler("smolder", "push", lambda site: [[
        str(binary), "--config=", "--cache-dir=cache", "--state-dir=state", "--stats=stats.json",
        f"--url=https://127.0.0.1:{site.port}", f"--tls-ca-file={site.certificate}",
        *shlex.split(flags)]], pushes=True, in_namespace=in_namespace)


def perf(binary: str, call_graph: str, pages: int) -> Profiler:
    """One stream, so that perf script reads each file's symbols once.

    Samples come out when half of the buffer is full, so it holds a window of them or less.
    """
    return Profiler(f"perf-{call_graph}", "perf", lambda site: [
        [binary, "record", "--all-cpus", "--event=cpu-clock", f"--freq={HZ}",
         f"--cgroup={site.cgroup.relative_to(isolation.cgroup_root())}",
         f"--call-graph={call_graph}", f"--mmap-pages={pages}", "--no-buildid",
         "--no-buildid-cache", "--no-bpf-event", "--output=-"],
        [binary, "script", "--input=-", "--no-inline", "--fields=comm,ip,sym"]], in_namespace=True)


def bpftrace() -> Profiler:
    """Without the cache, it reads a file's symbols again for every frame."""
    return Profiler("bpftrace", "bpftrace", lambda site: [[
        "bpftrace", "-q", "-e",
        f"profile:hz:{HZ} /cgroup == {site.cgroup.stat().st_ino}/ "
        "{ @[kstack, ustack, comm] = count(); } "
        f"interval:s:{WINDOW_SECONDS} {{ print(@); clear(@); }}"]],
        environment={"BPFTRACE_CACHE_USER_SYMBOLS": "1"})


def _kernel_headers() -> list[Path]:
    """Debian's two halves. bcc's program needs only pt_regs, so any kernel's will do."""
    for common in sorted(Path("/usr/src").glob("linux-headers-*-common"), reverse=True):
        for own in common.parent.glob(common.name.removesuffix("common") + "*/include/generated"):
            return [common, own.parent.parent]
    return []


def _bcc_commands(bpftool: str, site: Site) -> list[list[str]]:
    """It takes its cgroups from a pinned map, which here lives in a mount namespace of its own."""
    os.mkdir("headers")
    for half in _kernel_headers():
        subprocess.run(["cp", "-rsf", half / "include", half / "arch", "headers"], check=True)
    key = site.cgroup.stat().st_ino.to_bytes(8, "little").hex(" ")
    return [["unshare", "--mount", "sh", "-ec", f"""
        mkdir pins; mount -t bpf bpf pins
        {bpftool} map create pins/cgroups type hash key 8 value 8 entries 1 name cgroups
        {bpftool} map update pinned pins/cgroups key hex {key} value hex {key}
        [ ! -d headers/include ] || export BCC_KERNEL_SOURCE=$PWD/headers
        exec /usr/sbin/profile-bpfcc -F {HZ} --folded --annotations --cgroupmap $PWD/pins/cgroups
        """]]


def bcc(bpftool: str) -> Profiler:
    return Profiler("bcc", "folded", lambda site: _bcc_commands(bpftool, site), prints_at_exit=True)


def opentelemetry(binary: Path) -> Profiler:
    """It profiles the whole machine."""
    return Profiler("otel", "otlp", lambda site: [[
        "env", f"SSL_CERT_FILE={site.certificate}", str(binary),
        f"-collection-agent=127.0.0.1:{site.port}", f"-samples-per-second={HZ}",
        f"-reporter-interval={WINDOW_SECONDS}s"]], pushes=True)


def other(command: str) -> Profiler:
    """Any that prints folded stacks by the time that SIGINT has ended it."""
    argv = shlex.split(command)
    return Profiler(Path(argv[0]).name, "folded", lambda site: [argv], prints_at_exit=True)
