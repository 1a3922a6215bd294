"""A loopback push.v1 server that takes its time over each request, and notes what it was sent."""
import gzip
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Push:
    time_ns: int  # the profile's own
    duration_ns: int
    answered_ns: int
    wire_bytes: int  # the request line, headers and body
    counted_bytes: int  # by Pyroscope's rate limit: the uncompressed profile and its labels


def take_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def fields(data: bytes) -> tuple[dict[int, int], dict[int, list[bytes]]]:
    """The varint fields of a protobuf message, and the length-delimited ones."""
    numbers: dict[int, int] = {}
    blobs: dict[int, list[bytes]] = {}
    at = 0
    while at < len(data):
        key, at = take_varint(data, at)
        if key & 7 == 1:  # fixed64
            at += 8
            continue
        value, at = take_varint(data, at)
        if key & 7 == 2:
            blobs.setdefault(key >> 3, []).append(data[at:at + value])
            at += value
        else:
            numbers[key >> 3] = value
    return numbers, blobs


def describe(body: bytes, header_bytes: int) -> Push:
    series = fields(fields(body)[1][1][0])[1]
    pprof = gzip.decompress(fields(series[2][0])[1][1][0])
    numbers = fields(pprof)[0]
    return Push(numbers[9], numbers[10], time.time_ns(), header_bytes + len(body),
                len(pprof) + sum(map(len, series[1])))


class SlowServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, delay_seconds: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.delay_seconds = delay_seconds
        self.pushes: list[Push] = []
        self.clients: set[tuple[str, int]] = set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: SlowServer

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(self.server.delay_seconds)
        self.server.clients.add(self.client_address)
        self.server.pushes.append(describe(body, len(self.requestline) + len(str(self.headers))))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/proto\r\n"
                         b"Content-Length: 0\r\n\r\n")
