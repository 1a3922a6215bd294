"""A loopback push.v1 server that fails now and then, and adds up what it accepts."""
import random
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from slow_server import fields
from stored import Profile

CYCLE_SECONDS, OUTAGE_SECONDS = 60, 8
STRAY_FAILURES = 0.01


class FlakyServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.is_mended = False
        self.failures = self.repeats = 0
        self.totals: Counter[str] = Counter()  # by a profile's first sample type
        self.services: Counter[tuple[str, str]] = Counter()  # by that and the service's name
        self._started = time.monotonic()
        self._seen: set[int] = set()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def should_fail(self) -> bool:
        is_down = (self._started - time.monotonic()) % CYCLE_SECONDS < OUTAGE_SECONDS
        return not self.is_mended and (is_down or random.random() < STRAY_FAILURES)

    def accept(self, body: bytes) -> None:
        """Delivery is at least once, and a repeat has the same bytes."""
        series = fields(fields(body)[1][1][0])[1]
        labels = {pair[1][0].decode(): pair[2][0].decode() for _, pair in map(fields, series[1])}
        profile = Profile(fields(series[2][0])[1][1][0])
        with self._lock:
            if hash(body) in self._seen:
                self.repeats += 1
                return
            self._seen.add(hash(body))
            self.totals[profile.first_type] += profile.total()
            self.services[profile.first_type, labels["service_name"]] += profile.total()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: FlakyServer

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.server.should_fail():
            self.server.accept(body)
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/proto\r\n"
                             b"Content-Length: 0\r\n\r\n")
            return
        self.server.failures += 1
        if status := random.choice((None, 429, 500, 503)):
            self.wfile.write(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % status)
        else:
            self.close_connection = True
