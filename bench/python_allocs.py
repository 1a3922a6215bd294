"""Builds and drops many small objects, and writes the CPU seconds to ./stopwatch.

With an argument it does so under memray: "memray", or "memray-objects" to see small objects too."""
import contextlib
import importlib
import json
import sys
import time
from pathlib import Path
from typing import ContextManager


def work() -> None:
    for number in range(1500):
        rows = [{"id": i, "name": f"user-{i}", "tags": [str(number), i * 1.5]} for i in range(500)]
        json.loads(json.dumps(rows))


def main() -> None:
    tracker: ContextManager[object] = contextlib.nullcontext()
    if sys.argv[1:]:
        Path("memray.bin").unlink(missing_ok=True)
        tracker = importlib.import_module("memray").Tracker(
            "memray.bin", trace_python_allocators=sys.argv[1] == "memray-objects")
    with tracker:
        start = time.process_time()
        work()
        seconds = time.process_time() - start
    Path("stopwatch").write_text(str(seconds))


if __name__ == "__main__":
    main()
