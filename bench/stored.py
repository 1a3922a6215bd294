"""Reads what a daemon stored or sent, with none of its code, and fast enough for large windows."""
import gzip
import struct
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Iterator

from comparison.readers import Message
from slow_server import take_varint

WINDOW_HEADER = struct.Struct("<12xQQ")
RECORD_HEADER = struct.Struct("<II")
PROFILE_RECORD = 2


@dataclass
class Sample:
    stack: bytes  # packed location ids, leaf first
    value: int  # of the first sample type
    labels: dict[str, str]


def varints(data: bytes) -> Iterator[int]:
    at = 0
    while at < len(data):
        value, at = take_varint(data, at)
        yield value


class Profile:
    def __init__(self, gzipped: bytes) -> None:
        self._message = Message(gzip.decompress(gzipped))
        self._strings = [text.decode() for text in self._message.blobs(6)]
        self._labels: dict[bytes, tuple[str, str]] = {}
        self.first_type = self._strings[self._message.messages(1)[0].number(1)]
        self.samples = [
            Sample(it.blobs(1)[0], it.numbers(2)[0], dict(map(self._label, it.blobs(3))))
            for it in self._message.messages(2)]

    @cached_property
    def _names(self) -> dict[int, list[str]]:
        """By location."""
        functions = {it.number(1): self._strings[it.number(2)] for it in self._message.messages(5)}
        return {it.number(1): [functions[line.number(1)] for line in it.messages(4)]
                for it in self._message.messages(4)}

    def _label(self, data: bytes) -> tuple[str, str]:
        if data not in self._labels:
            label = Message(data)
            self._labels[data] = (self._strings[label.number(1)],
                                  self._strings[label.number(2)] or str(label.number(3)))
        return self._labels[data]

    def total(self) -> int:
        return sum(sample.value for sample in self.samples)

    def names(self, sample: Sample) -> list[str]:
        return [name for location in varints(sample.stack) for name in self._names[location]]

    def is_whole(self, sample: Sample) -> bool:
        at = len(sample.stack) - 1
        while at and sample.stack[at - 1] & 0x80:
            at -= 1
        return self._names[take_varint(sample.stack, at)[0]] != ["[truncated]"]


@dataclass
class Window:
    time_ns: int
    duration_ns: int
    stored_ns: int
    profiles: dict[str, Profile]


def read_window(path: Path) -> Window:
    """The format is in docs/internals/store.md."""
    data = path.read_bytes()[:-4]
    time_ns, duration_ns = WINDOW_HEADER.unpack_from(data)
    window = Window(time_ns, duration_ns, path.stat().st_mtime_ns, {})
    at = WINDOW_HEADER.size
    while at < len(data):
        record, length = RECORD_HEADER.unpack_from(data, at)
        at += RECORD_HEADER.size + length
        kind, _, gzipped = data[at - length:at].partition(b"\0")
        if record == PROFILE_RECORD:
            window.profiles[kind.decode()] = Profile(gzipped)
    return window


def read_store(state_dir: Path) -> list[Window]:
    return [read_window(path) for path in sorted(state_dir.glob("windows/[0-9]*"))]


def samples_lost(stats: dict[str, int]) -> int:
    """Of all kinds, by the counters of --stats."""
    return stats["lost_ring_full"] + stats["lost_no_scratch"] + stats["lost_too_many_stacks"]
