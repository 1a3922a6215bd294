"""Measures whether a daemon keeps up with a slow server, and what it sends.

See docs/limits.md.
"""
import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Iterator, Sequence

from overhead import number_after, proc_text
from slow_server import Push, SlowServer

SECOND = 10**9
INTERVAL = 10
KIB = 1024
DEFAULT_HZ = 19


@dataclass
class Host:
    name: str
    commands: list[list[str]]
    hz: int


@contextmanager
def own_cgroup() -> Iterator[Path]:
    mount = next(line.split()[1] for line in proc_text("self/mounts").splitlines()
                 if line.split()[2] == "cgroup2")
    own = proc_text("self/cgroup").partition("0::")[2].strip()
    path = Path(mount + own, f"smolder-bench-{os.getpid()}")
    path.mkdir()
    try:
        yield path
    finally:
        while (path / "cgroup.procs").read_text():
            time.sleep(0.05)
        path.rmdir()


@contextmanager
def running(argv: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


def many_services(build: Path, count: int) -> Host:
    """Sampled fast enough that every service is in every window."""
    paths = [Path(f"service-{number}").absolute() for number in range(count)]
    for path in paths:
        shutil.copy(build / "service", path)
    return Host(f"{count} services", [[str(path), "1000"] for path in paths], 1999)


def busy_host(cores: int) -> Host:
    """As many samples as `cores` busy cores give at the default rate, from real programs."""
    def ask_compiler(flag: str) -> str:
        return subprocess.check_output(["c++", flag], text=True).strip()

    compiler = ask_compiler("-print-prog-name=cc1plus")
    programs = [
        ["xz", "-T1", "-c", compiler],
        ["sqlite3", ":memory:", f".read '{Path(__file__).resolve().with_name('orders.sql')}'"],
        ["perl", "-e", r"my %h; $h{$_} = s/(\d)/<$1>/gr for 1 .. 300000; sort values %h"],
        ["python3", "-c", "import json; [json.loads(json.dumps([n] * 50)) for n in range(99999)]"],
        [compiler, "-quiet", "-O2", "-D_GNU_SOURCE", "-o", "/dev/null", "-imultiarch",
         ask_compiler("-print-multiarch"), "-include", "regex", "/dev/null"]]
    busy = min(len(programs), len(os.sched_getaffinity(0)))
    return Host(f"{cores} busy cores", [["sh", "-c", f"while {shlex.join(argv)}; do :; done"]
                                        for argv in programs], DEFAULT_HZ * cores // busy)


def delivery_cpu_seconds(pid: int) -> float:
    return sum(int(proc_text(f"{pid}/task/{tid}/schedstat").split()[0]) / SECOND
               for tid in os.listdir(f"/proc/{pid}/task")
               if proc_text(f"{pid}/task/{tid}/comm").startswith("smolder-deliver"))


def whole_windows(pushes: Sequence[Push]) -> list[list[Push]]:
    """Without the first and the last, which are short."""
    windows: defaultdict[int, list[Push]] = defaultdict(list)
    for push in pushes:
        if push.duration_ns == INTERVAL * SECOND:
            windows[push.time_ns // (INTERVAL * SECOND)].append(push)
    return [windows[number] for number in sorted(windows)]


def measure(host: Host, options: argparse.Namespace) -> dict[str, str]:
    with ExitStack() as stack:
        server = stack.enter_context(SlowServer(options.delay_ms / 1000))
        stack.callback(server.shutdown)
        cgroup = stack.enter_context(own_cgroup())
        for argv in host.commands:
            stack.enter_context(running(
                ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(cgroup), *argv]))
        daemon = stack.enter_context(running(
            [str(options.build / "smolder"), "--config=", "--cache-dir=cache", "--stats=stats.json",
             f"--state-dir={host.name}", f"--cgroup={cgroup}", f"--frequency={host.hz}",
             f"--url={server.url}", "--label=env=bench", "--label=host=host-00001"]))
        started = time.monotonic()
        # A window is complete once a later one has begun to arrive, or else it is falling behind.
        while len(whole_windows(server.pushes)) <= options.windows:
            if daemon.poll() is not None:
                raise SystemExit("smolder ended early")
            time.sleep(0.2)
        windows = whole_windows(server.pushes)[:options.windows]
        seconds = time.monotonic() - started
        cpu_share = delivery_cpu_seconds(daemon.pid) / seconds
        peak_kib = number_after("VmHWM", proc_text(f"{daemon.pid}/status"))
        backlog = len(list(Path(host.name).glob("windows/*.unsent")))
        connections = len(server.clients)
        daemon.terminate()
        daemon.wait()
    stats = json.loads(Path("stats.json").read_text())
    sending = [(max(push.answered_ns for push in window) - min(push.answered_ns for push in window))
               / SECOND + server.delay_seconds for window in windows]
    return {
        "CPU samples a window": f"{stats['cpu_samples'] / seconds * INTERVAL:.0f}",
        "Requests a window": f"{mean(map(len, windows)):.0f}",
        "Time to send a window": f"{min(sending):.1f} to {max(sending):.1f} s",
        "Unsent windows at the end, with the current one": str(backlog),
        "Retried, refused or given up": str(stats["upload_retries"] + stats["profiles_refused"]
                                            + stats["windows_given_up"]),
        "Connections opened": str(connections),
        "Sent a window": f"{mean(sum(p.wire_bytes for p in w) for w in windows) / KIB:.0f} KiB",
        "Uncompressed a window":
            f"{mean(sum(p.counted_bytes for p in w) for w in windows) / KIB:.0f} KiB",
        "CPU to store and send": f"{cpu_share:.2%} of a core",
        "Peak RSS of the daemon": f"{peak_kib / KIB:.0f} MiB"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), default="build")
    parser.add_argument("--services", type=int, default=500)
    parser.add_argument("--cores", type=int, default=16, help="of the busy host")
    parser.add_argument("--delay-ms", type=float, default=200)
    parser.add_argument("--windows", type=int, default=4)
    options = parser.parse_args()
    os.environ.update(LC_ALL="C", DEBUGINFOD_URLS="", no_proxy="*")

    with tempfile.TemporaryDirectory(prefix="smolder-bench-") as directory:
        os.chdir(directory)
        hosts = [many_services(options.build, options.services), busy_host(options.cores)]
        columns = [measure(host, options) for host in hosts]
    print("| |", " | ".join(host.name for host in hosts), "|\n| --- | --- | --- |")
    for row in columns[0]:
        print("|", row, "|", " | ".join(column[row] for column in columns), "|")


if __name__ == "__main__":
    main()
