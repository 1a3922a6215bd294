"""A loopback OTLP/HTTP receiver of profiles, which decodes with OpenTelemetry's generated code.

It checks the rules of the dictionary, then turns each profile into pprof for pprof_file to judge.
"""
import gzip
import importlib
import os
import sys

import pytest
from google.protobuf.message import DecodeError

import harness
import pprof_file
from pyroscope_server import Push, PyroscopeServer, Refusal, require

TABLES = ("mapping", "location", "function", "link", "string", "attribute", "stack")
NAMES = {"cpu": "process_cpu", "space": "memory", "faults": "faults"}  # by period type


def _request_class():
    packages = harness.BINARY.parent / "python"
    if not packages.exists() and not os.environ.get("CI"):
        pytest.skip("needs the packages that `make test` installs")
    sys.path.append(str(packages))
    return importlib.import_module("opentelemetry.proto.collector.profiles.v1development"
                                   ".profiles_service_pb2").ExportProfilesServiceRequest


class _Dictionary:
    def __init__(self, message):
        self._tables = {name: getattr(message, f"{name}_table") for name in TABLES}
        self._unused = {(name, index) for name, table in self._tables.items()
                        for index in range(1, len(table))}
        for name, table in self._tables.items():
            entries = [each if name == "string" else each.SerializeToString() for each in table]
            require(entries and len(set(entries)) == len(entries), f"no or duplicate {name}s")
            first = table[0].trace_id + table[0].span_id if name == "link" else entries[0]
            require(first in ("", b"", bytes(24)), f"{name} 0 is not empty")

    def __call__(self, name, index):
        require(0 <= index < len(self._tables[name]), f"no {name} {index}")
        self._unused.discard((name, index))
        return self._tables[name][index]

    def require_all_used(self):
        require(not self._unused, f"unused entries: {sorted(self._unused)[:5]}")


class _Converter:
    def __init__(self, look_up, profile):
        self._look_up, self._ids, self.frame_types = look_up, {}, {}
        self.pprof = out = pprof_file.RawProfile(
            time_nanos=profile.time_unix_nano, duration_nanos=profile.duration_nano,
            period=profile.period, string_table=[b""])
        self._type(profile.sample_type, out.sample_type.add())
        self._type(profile.period_type, out.period_type)
        for sample in profile.samples:
            stack = look_up("stack", sample.stack_index).location_indices
            added = out.sample.add(value=sample.values,
                                   location_id=[self._id("location", index) for index in stack])
            link = look_up("link", sample.link_index)
            require((len(link.trace_id), len(link.span_id)) == (16, 8), "ids of the wrong size")
            for key in ("trace_id", "span_id"):
                if any(getattr(link, key)):
                    added.label.add(key=self._text(key), str=self._text(getattr(link, key).hex()))

    def _text(self, text):
        if text and text not in self._ids:
            self._ids[text] = len(self.pprof.string_table)
            self.pprof.string_table.append(text.encode())
        return self._ids.get(text, 0)

    def _string(self, index):
        return self._text(self._look_up("string", index))

    def _type(self, source, out):
        out.type, out.unit = self._string(source.type_strindex), self._string(source.unit_strindex)

    def _id(self, name, index):
        if index and (name, index) not in self._ids:
            table = getattr(self.pprof, name)
            self._ids[name, index] = len(table) + 1
            getattr(self, f"_{name}")(self._look_up(name, index), table.add(id=len(table) + 1))
        return self._ids.get((name, index), 0)

    def _location(self, source, out):
        out.mapping_id, out.address = self._id("mapping", source.mapping_index), source.address
        for index in source.attribute_indices:
            attribute = self._look_up("attribute", index)
            key = self._look_up("string", attribute.key_strindex)
            require(key == "profile.frame.type", f"unexpected attribute {key}")
            function = self._look_up("function", source.lines[-1].function_index)
            name = self._look_up("string", function.name_strindex)
            self.frame_types[name] = attribute.value.string_value
        for line in source.lines:
            out.line.add(function_id=self._id("function", line.function_index), line=line.line)
        if out.mapping_id and out.line:
            self.pprof.mapping[out.mapping_id - 1].has_functions = True

    def _function(self, source, out):
        out.name = self._string(source.name_strindex)
        out.system_name = self._string(source.system_name_strindex)
        out.filename, out.start_line = self._string(source.filename_strindex), source.start_line

    def _mapping(self, source, out):
        out.memory_start, out.memory_limit = source.memory_start, source.memory_limit
        out.file_offset, out.filename = source.file_offset, self._string(source.filename_strindex)
        for index in source.attribute_indices:
            attribute = self._look_up("attribute", index)
            key = self._look_up("string", attribute.key_strindex)
            require(key == "process.executable.build_id.gnu", f"unexpected attribute {key}")
            out.build_id = self._text(attribute.value.string_value)


class OtlpServer(PyroscopeServer):
    """Also records `frame_types`, by the name of the function."""

    SUCCESS = "application/x-protobuf", b""

    def __init__(self, **options):
        self._request_class = _request_class()
        self.frame_types = {}
        super().__init__(**options)

    def _check_headers(self, path, headers):
        require(path == "/v1development/profiles", f"no such path: {path}", 404)
        require(headers.get("content-type") == "application/x-protobuf", "wrong content type", 415)

    def _ingest(self, headers, body):
        try:
            plain = gzip.decompress(body) if headers.get("content-encoding") == "gzip" else body
            request = self._request_class.FromString(plain)
            request.DiscardUnknownFields()
            require(request.ByteSize() == len(plain), "fields that this version does not have")
            pushes = list(self._pushes(request, headers))
        except (OSError, DecodeError, ValueError) as error:
            raise Refusal(400, str(error))
        require(len(pushes) == 1, "a batch may be stored in part, and then again")
        require(all(len(push.profile.samples) <= self.max_samples for push in pushes), "", 413)
        for push in pushes:
            self._keep(push)

    def _pushes(self, request, headers):
        dictionary = _Dictionary(request.dictionary)
        for resource in request.resource_profiles:
            labels = {each.key: each.value.string_value for each in resource.resource.attributes}
            require(len(labels) == len(resource.resource.attributes), "duplicate attribute")
            require(labels.get("service.name"), "no service.name")
            require(len(labels) + 4 <= 30, "with Pyroscope's own, there are too many labels")
            require("service_name" not in labels, "Pyroscope would have two of service_name")
            labels["service_name"] = labels.pop("service.name")
            for message in (each for scope in resource.scope_profiles for each in scope.profiles):
                converter = _Converter(dictionary, message)
                self.frame_types |= converter.frame_types
                data = converter.pprof.SerializeToString()
                profile = pprof_file.parse(data)
                is_off_cpu = profile.sample_types == {"off_cpu": "nanoseconds"}
                require(profile.time_nanos, "no time")
                require(bool(profile.period) != is_off_cpu, "a period, or the lack of one")
                name = "off_cpu" if is_off_cpu else NAMES[profile.period_type[0]]
                yield Push(labels | {"__name__": name}, profile, headers, data)
        dictionary.require_all_used()
