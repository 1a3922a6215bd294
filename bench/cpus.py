"""Gives an idle daemon's memory on machines of several sizes. See docs/limits.md."""
import argparse
import time
from pathlib import Path

from confined import load_namespace, running_daemon, wait_until
from overhead import MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), default="build")
    parser.add_argument("--cpus", nargs="+", type=int, default=(2, 16, 64, 256))
    options = parser.parse_args()
    with_cpus = Path(__file__).resolve().with_name("with-cpus")

    print("| CPUs | BPF maps, MiB | Perf buffers, MiB | Processes, MiB | All, MiB |")
    print("| --- " * 5 + "|")
    for count in options.cpus:
        argv = [with_cpus, count, options.build / "many-cpus.so", options.build / "smolder",
                "--config="]
        with load_namespace() as namespace, running_daemon(namespace, argv) as daemon:
            wait_until(lambda: len(list(daemon.state_dir.glob("windows/*"))) >= 2, "two windows")
            memory = daemon.meter.watch(time.monotonic() + 1)
            daemon.stop()
        parts = memory.maps, memory.perf_buffers, memory.processes, memory.total
        print(f"| {count} |", " | ".join(f"{it / MIB:.1f}" for it in parts), "|", flush=True)


if __name__ == "__main__":
    main()
