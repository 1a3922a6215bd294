"""A loopback stand-in for the Kubernetes API's list and watch of pods. It lists two to a page."""
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from node import container_id, pod_uid

NODE = "node-1"


def make_pod(number, name, namespace="shop", image="shop/app:1.0", **metadata):
    """One whose process belongs in node.pod_cgroup(number)."""
    return {"metadata": {"uid": pod_uid(number), "name": name, "namespace": namespace} | metadata,
            "spec": {"nodeName": NODE, "containers": [{"name": "app", "image": image}]},
            "status": {"containerStatuses": [
                {"name": "app", "containerID": f"containerd://{container_id(number)}"}]}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        owner, query = self.server.owner, dict(parse_qsl(urlsplit(self.path).query))
        events = owner.begin(query)
        if self.headers["Authorization"] != f"Bearer {owner.token}":
            return self._send(401, {"message": "Unauthorized"})
        if owner.failure or query["fieldSelector"] != f"spec.nodeName={NODE}":
            return self._send(owner.failure or 400, {})
        if "watch" not in query:
            return self._send(200, owner.page(query))
        self._send(200)
        for event in iter(events.get, None):
            text = json.dumps(event).encode() + b"\n"
            for piece in (text[:30], text[30:]):
                self.wfile.write(piece)

    def _send(self, status, body=None):
        self.send_response(status)
        self.end_headers()
        if body is not None:
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


class KubeServer:
    """`queries` records every request. A test may set `token`, `failure` (a status) and `pods`."""

    def __init__(self, credentials):
        self.token, self.failure, self.pods, self.queries = "first", None, [], []
        self._version, self._events = 100, queue.Queue()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        credentials.mkdir()
        self.token_file = credentials / "token"
        self.token_file.write_text(self.token)
        self.flags = ["--node-name", NODE, "--kube-credentials", credentials, "--kube-api",
                      f"http://127.0.0.1:{self._http.server_port}"]
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.end_watch()
        self._http.shutdown()
        self._http.server_close()

    def begin(self, query):
        events = self._events
        self.queries.append(query)
        return events

    def page(self, query):
        first = int(query.get("continue", "at+/0").removeprefix("at+/"))
        more = {"continue": f"at+/{first + 2}"} if first + 2 < len(self.pods) else {}
        return {"items": self.pods[first:first + 2],
                "metadata": {"resourceVersion": str(self._version)} | more}

    def watches(self):
        return [query for query in self.queries if "watch" in query]

    def send(self, kind, value):
        self._version += 1
        value.setdefault("metadata", {})["resourceVersion"] = str(self._version)
        self._events.put({"type": kind, "object": json.loads(json.dumps(value))})
        return str(self._version)

    def end_watch(self):
        ended, self._events = self._events, queue.Queue()
        ended.put(None)
