"""A loopback stand-in for Pyroscope's /ingest, as strict as pyroscope_server."""
import re
from urllib.parse import parse_qsl, urlsplit

from pyroscope_server import Push, PyroscopeServer, checked_labels, checked_profile, require


def _guess_name(sample_types):
    for sample_type in sample_types:
        if "cpu" in sample_type:
            return "process_cpu"
        if "alloc_" in sample_type or "inuse_" in sample_type:
            return "memory"
    return list(sample_types)[-1]


class IngestServer(PyroscopeServer):
    def _check_headers(self, path, headers):
        url = urlsplit(path)
        require(url.path == "/ingest", f"no such path: {path}", 404)
        require("content-encoding" not in headers, "the body is compressed twice")
        self._query = dict(parse_qsl(url.query, strict_parsing=True, errors="strict"))

    def _ingest(self, headers, body):
        query = self._query
        require(query.get("format") == "pprof", "the body would be read as folded stacks")
        name = re.fullmatch(r"[A-Za-z0-9_./-]+\{([^}]*)\}", query.get("name", ""))
        require(name, f"bad name in {query}")
        pairs = [tuple(map(str.strip, pair.split("=", 1))) for pair in name[1].split(",")]
        require(all(len(pair) == 2 for pair in pairs), f"bad labels in {query}")
        kind = _guess_name(checked_profile(body, None).sample_types)
        labels = checked_labels(pairs + [("__name__", kind), ("__delta__", "false"),
                                         ("pyroscope_spy", query.get("spyName", "unknown"))])
        profile = checked_profile(body, kind)
        require(int(query["from"]) == profile.time_nanos // 10**9, "from is not the start")
        self._keep(Push(labels, profile, headers, body))
