"""Measures what deep, varied stacks cost in BPF and in the daemon. See docs/performance.md."""
import argparse
import http.server
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from overhead import spread

HERE = Path(__file__).resolve().parent
WINDOW_S = 10
ROUNDS = 5


class Receiver(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/proto")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def cpu_ns(pid: int) -> int:
    """Of all its threads, past and present."""
    return time.clock_gettime_ns(~pid << 3 | 2)


def private_kib(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon:"))


def bpf_us(smolder: Path, pid: int, directory: Path) -> float:
    stats = directory / "stats.json"
    subprocess.run([str(smolder), "--oneshot", "--config=", f"--pid={pid}", "--duration=4s",
                    "--frequency=999", "--lines-wait=1ms", f"--cache-dir={directory}/cache",
                    f"--stats={stats}", "-o", f"{directory}/out.pb.gz"],
                   check=True, capture_output=True)
    figures = json.loads(stats.read_text())
    return float(figures["bpf_walked_ns"] / figures["bpf_walked_samples"] / 1e3)


def start_daemon(smolder: Path, pid: int, directory: Path, port: int) -> "subprocess.Popen[bytes]":
    return subprocess.Popen([str(smolder), "--config=", f"--pid={pid}", "--log-level=error",
                             f"--cache-dir={directory}/cache", f"--state-dir={directory}/state",
                             f"--url=http://127.0.0.1:{port}"])


def measure(builds: list[Path], pid: int, windows: int, root: Path) -> None:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    directories = [Path(tempfile.mkdtemp(dir=root)) for _ in builds]
    rounds = [[bpf_us(build, pid, directory) for build, directory in zip(builds, directories)]
              for _ in range(ROUNDS)]
    daemons = [start_daemon(build, pid, directory, server.server_port)
               for build, directory in zip(builds, directories)]
    try:
        time.sleep(2 * WINDOW_S)
        before = [cpu_ns(daemon.pid) for daemon in daemons]
        time.sleep(windows * WINDOW_S)
        used = [cpu_ns(daemon.pid) - start for daemon, start in zip(daemons, before)]
        print("| Build | BPF time a sample, µs | Daemon's CPU a window, ms | Ratio | Private MB |")
        print("| --- | --- | --- | --- | --- |")
        for build, us, ns, daemon in zip(builds, zip(*rounds), used, daemons):
            print(f"| {build} | {spread(us, 1)} | {ns / windows / 1e6:.2f} | {ns / used[-1]:.2f} "
                  f"| {private_kib(daemon.pid) / 1024:.1f} |")
    finally:
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="where the programs are")
    parser.add_argument("--peer", type=Path, help="another smolder, to run beside this one")
    parser.add_argument("--windows", type=int, default=6, help="how many to measure")
    parser.add_argument("command", nargs="*", help="the load; by default, Python 80 calls deep",
                        default=[sys.executable, str(HERE / "deep_python.py"), "3600"])
    options = parser.parse_args()
    os.environ["DEBUGINFOD_URLS"] = ""
    builds = [options.build / "smolder", *([options.peer] if options.peer else [])]

    with tempfile.TemporaryDirectory(prefix="smolder-bench-") as root, \
            subprocess.Popen(options.command) as load:
        try:
            time.sleep(3)
            measure(builds, load.pid, options.windows, Path(root))
        finally:
            load.kill()


if __name__ == "__main__":
    main()
