"""A loopback gateway that passes requests on to a test's server, or fails as the test says.

    gateway.fault = lambda request: Reply(503)      # or RESET, HANG, or None to pass it on
"""
import http.client
import socket
import struct
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RESET = "reset with half of the body read"
HANG = "accept and never answer"
LOSE_REPLY = "pass it on, and close without an answer"


@dataclass
class Reply:
    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""


@dataclass
class Request:
    headers: dict
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        gateway, length = self.server.gateway, int(self.headers["Content-Length"])
        fault = gateway.fault
        body = self.rfile.read(length // 2 if fault is RESET else length)
        if callable(fault):
            fault = fault(Request(dict(self.headers), body))
        if fault:
            gateway.faults.append(fault)
        if isinstance(fault, Reply):
            return self._reply(fault)
        if fault is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif fault is HANG:
            gateway.released.wait()
        elif len(body) == length:
            with closing(http.client.HTTPConnection("127.0.0.1", gateway.server_port)) as server:
                server.request("POST", self.path, body, dict(self.headers))
                reply = server.getresponse()
                if fault is not LOSE_REPLY:
                    headers = {"Content-Type": reply.headers["Content-Type"]}
                    return self._reply(Reply(reply.status, headers, reply.read()))
        self.close_connection = True

    def _reply(self, reply):
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def handle(self):
        self.server.gateway.connections.append(self.connection)
        with suppress(OSError):  # the agent may be killed at any moment
            super().handle()

    def log_message(self, *args):
        pass


class _Listener(ThreadingHTTPServer):
    allow_reuse_port = True
    request_queue_size = 128


class FaultyGateway:
    """Records the `faults` that it has played and the `connections` that it has accepted."""

    def __init__(self, server_port):
        self.server_port, self.fault = server_port, None
        self.faults, self.connections = [], []
        self.released = threading.Event()
        self._placeholder = socket.socket()  # keeps the port ours while nothing listens
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._placeholder.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._placeholder.getsockname()[1]}"
        self._listener = None
        self.recover()

    def recover(self):
        """Ends every fault, and drops the connections that hang."""
        self.fault = None
        released, self.released = self.released, threading.Event()
        released.set()
        if not self._listener:
            self._listener = _Listener(self._placeholder.getsockname(), _Handler)
            self._listener.gateway = self
            threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def refuse_connections(self):
        if self._listener:
            self._listener.shutdown()
            self._listener.server_close()
        self._listener = None
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.refuse_connections()
        self.released.set()
        self._placeholder.close()
