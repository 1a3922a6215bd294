"""A loopback stand-in for Pyroscope's push.v1 endpoint, with the real one's default limits.

    with PyroscopeServer() as server:
        run_daemon("--url", server.url)
        server.wait_for(lambda: len(server.series("process_cpu", "xz")) >= 3)
        assert not server.refused

It is stricter than the real server: it also refuses what that would accept and then lose, merge
or misread, and whatever pprof_file refuses. The rate limit over time is not modelled.
"""
import json
import re
import ssl
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.protobuf.message import DecodeError

import pprof_file
from proto_schema import message_class

PushRequest = message_class("push.v1", "PushRequest", {
    "PushRequest": "1 series RawProfileSeries*",
    "RawProfileSeries": "1 labels LabelPair*, 2 samples RawSample*",
    "LabelPair": "1 name string, 2 value string",
    "RawSample": "1 raw_profile bytes, 2 ID string",
})

PUSH_PATH = "/push.v1.PusherService/Push"
SECOND = 10**9
CONNECT_CODES = {400: "invalid_argument", 401: "unauthenticated", 403: "permission_denied",
                 404: "not_found", 429: "resource_exhausted", 503: "unavailable"}
LINKS = {"span_id": "[0-9a-fA-F]{16}", "trace_id": "[0-9a-fA-F]{32}"}
NO_PERIOD = ("", "")
# The types under which Grafana looks for each __name__, and their period type.
KNOWN_TYPES = {
    "process_cpu": ({"samples": "count", "cpu": "nanoseconds"}, ("cpu", "nanoseconds")),
    "memory": ({"alloc_objects": "count", "alloc_space": "bytes", "inuse_objects": "count",
                "inuse_space": "bytes"}, ("space", "bytes")),
    "offcpu": ({"offcpu": "nanoseconds"}, NO_PERIOD),
}


@dataclass
class Push:
    labels: dict
    profile: pprof_file.Profile
    headers: dict  # names in lower case
    raw_profile: bytes


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        super().__init__(status, message)
        self.status, self.message, self.headers = status, message, headers or {}


def require(condition, message, status=400):
    if not condition:
        raise Refusal(status, message)


def checked_labels(pairs):
    labels = dict(pairs)
    require(len(labels) == len(pairs), "duplicate label name")
    require(len(labels) <= 30, f"{len(labels)} labels")
    require(labels.get("__name__"), "no __name__")
    require(labels.get("service_name"), "no service_name")
    require(labels.get("__delta__") == "false", "__delta__ is not false")
    for name, value in labels.items():
        require(re.fullmatch(r"[a-zA-Z_]\w{0,1023}", name, re.ASCII), f"bad label name {name!r}")
        require(name in ("__name__", "__delta__") or name[:2] != "__", f"{name} is reserved")
        require(name not in ("pid", "comm", "thread_name", "local_labels", *LINKS),
                f"{name} multiplies series")
        require(0 < len(value.encode()) <= 2048, f"empty or overlong value for {name}")
    return labels


def check_age(push, max_age):
    ours, now = push.profile.time_nanos, time.time_ns()
    times = ours, now - max_age, now + 600 * SECOND
    shown = [time.strftime("%F %T +0000 UTC", time.gmtime(each / SECOND)) for each in times]
    labels = ", ".join(f'{name}="{value}"' for name, value in sorted(push.labels.items()))
    require(times[1] <= ours <= times[2],
            f"profile with labels '{{{labels}}}' is outside of ingestion window (profile "
            f"timestamp: {shown[0]}, the ingestion window starts at {shown[1]} and ends at "
            f"{shown[2]})")


def checked_profile(data, name):
    try:
        profile = pprof_file.parse(data)
    except pprof_file.BadProfile as error:
        raise Refusal(500 if isinstance(error, pprof_file.Undecodable) else 400, str(error))
    require(profile.uncompressed_size <= 4 << 20, "the profile is over 4 MiB")
    require(profile.uncompressed_size <= 2 << 20, "the profile is over the burst size", 429)
    require(len(profile.samples) <= 16000, f"{len(profile.samples)} samples")
    require(all(len(text.encode()) <= 65535 for text in profile.strings), "overlong string")
    require((profile.period > 0) == (profile.period_type != NO_PERIOD), "half a period")
    types, period_type = KNOWN_TYPES.get(name, (profile.sample_types, profile.period_type))
    require(profile.sample_types.items() <= types.items() and profile.period_type == period_type,
            f"wrong sample or period types for {name}")
    for sample in profile.samples:
        require(all(re.fullmatch(LINKS.get(key, "(?!)"), str(value))
                    for key, value in sample.labels.items()), f"on a sample: {sample.labels}")
        require(len(sample.frames) <= 1000, "a stack is deeper than 1000")
    return profile


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            if len(body) < length or not self.server.owner.handle(self.path, headers, body):
                self.close_connection = True
                return
            self._reply(200, *self.server.owner.SUCCESS)
        except Refusal as refusal:
            error = {"code": CONNECT_CODES.get(refusal.status, "unknown"),
                     "message": refusal.message}
            self._reply(refusal.status, "application/json", json.dumps(error).encode(),
                        refusal.headers)

    def _reply(self, status, content_type, body, headers=None):
        self.send_response(status)
        redirect = {"Location": "/elsewhere"} if status // 100 == 3 else {}
        for name, value in (redirect | (headers or {})).items():
            self.send_header(name, value)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        self.server.owner.connections += 1
        try:
            super().handle()
        except (ConnectionError, ssl.SSLError):
            pass  # the agent may be killed at any moment, or have the wrong certificate

    def log_message(self, *args):
        pass


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128


class PyroscopeServer:
    """Records `accepted` (Push), `refused` (Refusal, for broken rules only) and `requests`, the
    path of every request that arrived.

    A test may set `authorization` to the header that it requires, and change `max_samples` and
    `max_age`."""

    SUCCESS = "application/proto", b""
    max_age = 3600 * SECOND

    def __init__(self, port=0, tls=None):
        self.connections = 0
        self.authorization, self.max_samples = None, 16000
        self._failure_headers = None
        self.accepted, self.refused, self.requests = [], [], []
        self._by_series_and_time = {}
        self._changed = threading.Condition()
        self._hanging = False
        self._failure_status, self._failures_left = None, 0
        self._http = _Listener(("127.0.0.1", port), _Handler)
        self._http.owner = self
        self.port = self._http.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True,
                                                do_handshake_on_connect=False)
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.recover()
        self._http.shutdown()
        self._http.server_close()

    def hang(self):
        """Reads requests and never answers. recover() drops their connections."""
        with self._changed:
            self._hanging = True

    def fail(self, status, times=float("inf"), headers=None):
        with self._changed:
            self._failure_headers = headers
            self._failure_status, self._failures_left = status, times

    def recover(self):
        with self._changed:
            self._hanging, self._failures_left = False, 0
            self._changed.notify_all()

    def wait_for(self, condition, timeout=30):
        with self._changed:
            if not self._changed.wait_for(condition, timeout):
                raise TimeoutError(f"{len(self.requests)} requests, {len(self.accepted)} accepted, "
                                   f"refused: {self.refused}")

    def series(self, name="process_cpu", service_name=None):
        """The accepted pushes of one __name__, in order of time."""
        with self._changed:
            chosen = [push for push in self.accepted if push.labels["__name__"] == name
                      and service_name in (None, push.labels["service_name"])]
        return sorted(chosen, key=lambda push: push.profile.time_nanos)

    def handle(self, path, headers, body):
        """Raises Refusal, or returns whether to answer."""
        with self._changed:
            self.requests.append(path)
            self._changed.notify_all()
            if self._hanging:
                self._changed.wait_for(lambda: not self._hanging)
                return False
            if self._failures_left:
                self._failures_left -= 1
                raise Refusal(self._failure_status, "the test asked for this",
                              self._failure_headers)
            given = headers.get("authorization")
            # Some gateways do quote what they were given.
            require(self.authorization in (None, given), f"who is {given}?", 401)
            try:
                self._check_headers(path, headers)
                self._ingest(headers, body)
            except Refusal as refusal:
                self.refused.append(refusal)
                raise
        return True

    def _check_headers(self, path, headers):
        require(path == PUSH_PATH, f"no such path: {path}", 404)
        require(headers.get("content-type") == "application/proto", "wrong content type", 415)
        require("content-encoding" not in headers, "the body is compressed twice", 501)
        require(headers.get("connect-protocol-version", "1") == "1", "wrong protocol version")

    def _ingest(self, headers, body):
        try:
            request = PushRequest.FromString(body)
        except (DecodeError, UnicodeDecodeError) as error:
            raise Refusal(400, f"not a PushRequest: {error}")
        require(request.series and all(each.samples for each in request.series), "no profiles")
        for series in request.series:
            labels = checked_labels([(each.name, each.value) for each in series.labels])
            for sample in series.samples:
                profile = checked_profile(sample.raw_profile, labels["__name__"])
                self._keep(Push(labels, profile, headers, sample.raw_profile))

    def _keep(self, push):
        """The real server keeps one profile for a series and millisecond, so a resend is merged."""
        check_age(push, self.max_age)
        count = len(push.profile.samples)
        require(count, "no samples")
        require(count <= self.max_samples, "the profile exceeds the samples count limit "
                f"(max_profile_stacktrace_samples, actual: {count}, limit: {self.max_samples})")
        key = (frozenset(push.labels.items()), tuple(push.profile.sample_types),
               push.profile.time_nanos // 10**6)
        kept = self._by_series_and_time.setdefault(key, push)
        require(kept.raw_profile == push.raw_profile, "two profiles with one series and time")
        if kept is push:
            self.accepted.append(push)
