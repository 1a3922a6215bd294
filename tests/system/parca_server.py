"""A loopback stand-in for Parca's HTTP gateway to WriteRaw. It refuses what its UI would not list,
and in-use figures that it would take for deltas."""
import re

from google.protobuf import json_format

import pprof_file
from proto_schema import message_class
from pyroscope_server import Push, PyroscopeServer, Refusal, require

WriteRawRequest = message_class("parca.profilestore.v1alpha1", "WriteRawRequest", {
    "WriteRawRequest": "2 series RawProfileSeries*, 3 normalized bool",
    "RawProfileSeries": "1 labels LabelSet, 2 samples RawSample*",
    "LabelSet": "1 labels Label*",
    "Label": "1 name string, 2 value string",
    "RawSample": "1 raw_profile bytes",
})

TYPE_IDS = {
    "process_cpu:samples:count:cpu:nanoseconds:delta",
    "process_cpu:cpu:nanoseconds:cpu:nanoseconds:delta",
    "memory:alloc_objects:count:space:bytes:delta", "memory:alloc_space:bytes:space:bytes:delta",
    "memory:inuse_objects:count:space:bytes", "memory:inuse_space:bytes:space:bytes",
    "faults:faults:count:faults:count:delta",
    "parca_agent:wallclock:nanoseconds:samples:count:delta",
}


class ParcaServer(PyroscopeServer):
    """A test may set `late_bodies`: that many requests get Parca's reply to a stalled upload."""

    SUCCESS = "application/json", b"{}"
    late_bodies = 0

    def _check_headers(self, path, headers):
        require(path == "/api/profiles/writeraw", f"no such path: {path}", 404)
        require(headers.get("content-type") == "application/json", "wrong content type", 415)

    def _ingest(self, headers, body):
        if self.late_bodies:
            self.late_bodies -= 1
            raise Refusal(400, f"read tcp 127.0.0.1:{self.port}->127.0.0.1:39284: i/o timeout")
        try:
            request = json_format.Parse(body.decode(), WriteRawRequest())
            pushes = [self._checked(series, sample.raw_profile, headers)
                      for series in request.series for sample in series.samples]
        except (json_format.ParseError, ValueError) as error:
            raise Refusal(400, str(error))
        require(pushes, "no profiles")
        require(all(len(push.profile.samples) <= self.max_samples for push in pushes),
                "grpc: received message larger than max", 429)
        for push in pushes:
            self._keep(push)

    @staticmethod
    def _checked(series, data, headers):
        labels = {label.name: label.value for label in series.labels.labels}
        require(len(labels) == len(series.labels.labels), "duplicate label name")
        require(all(re.fullmatch(r"__name__|(?!__)[a-zA-Z_]\w*", name) for name in labels),
                f"bad label name in {labels}")
        profile = pprof_file.parse(data)
        require(profile.time_nanos, "no time")
        for sample_type in profile.sample_types.items():
            parts = [labels.get("__name__", ""), *sample_type, *profile.period_type]
            type_id = ":".join(parts + ["delta"] * bool(profile.duration_nanos))
            require(type_id in TYPE_IDS, f"unexpected type {type_id}")
        return Push(labels, profile, headers, data)
