"""A strict pprof reader that shares nothing with smolder's own.

    profile = pprof_file.read("x.pb.gz")
    profile.total("cpu", within="main")
    for sample in profile.samples:
        print(sample.names, sample.values["samples"], sample.labels["pid"])

Beyond what pprof itself refuses, it raises BadProfile for ids that are not 1..N, duplicate or
unused entries, samples that are all zero, text that is not UTF-8 and kernel addresses.
"""
import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from google.protobuf.message import DecodeError

from proto_schema import message_class

RawProfile = message_class("perftools.profiles", "Profile", {
    "Profile": """1 sample_type ValueType*, 2 sample Sample*, 3 mapping Mapping*,
        4 location Location*, 5 function Function*, 6 string_table bytes*, 7 drop_frames int64,
        8 keep_frames int64, 9 time_nanos int64, 10 duration_nanos int64,
        11 period_type ValueType, 12 period int64, 13 comment int64*,
        14 default_sample_type int64, 15 doc_url int64""",
    "ValueType": "1 type int64, 2 unit int64",
    "Sample": "1 location_id uint64*, 2 value int64*, 3 label Label*",
    "Label": "1 key int64, 2 str int64, 3 num int64, 4 num_unit int64",
    "Mapping": """1 id uint64, 2 memory_start uint64, 3 memory_limit uint64, 4 file_offset uint64,
        5 filename int64, 6 build_id int64, 7 has_functions bool, 8 has_filenames bool,
        9 has_line_numbers bool, 10 has_inline_frames bool""",
    "Location": """1 id uint64, 2 mapping_id uint64, 3 address uint64, 4 line Line*,
        5 is_folded bool""",
    "Line": "1 function_id uint64, 2 line int64, 3 column int64",
    "Function": "1 id uint64, 2 name int64, 3 system_name int64, 4 filename int64, "
                "5 start_line int64",
})

LOAD_ADDRESS = 0x10000000
KERNEL_HALF = 1 << 63
# The one page in the kernel's half that runs as user code. Its address is fixed, and no secret.
VSYSCALL_PAGE = range(0xffffffffff600000, 0xffffffffff601001)


class BadProfile(ValueError):
    pass


class Undecodable(BadProfile):
    """Not even gzip or protobuf."""


@dataclass(frozen=True)
class Mapping:
    start: int
    limit: int
    file_offset: int
    filename: str
    build_id: str
    has_functions: bool
    has_filenames: bool
    has_line_numbers: bool
    has_inline_frames: bool

    @property
    def is_kernel(self):
        return self.filename == "[kernel]" or self.filename.startswith("[kernel:")


@dataclass(frozen=True)
class Frame:
    name: str
    system_name: str
    file: str
    line: int
    address: int  # without the shift that lets pprof relocate a mapping of the file's start
    mapping: Optional[Mapping]
    inlined: bool  # into the next frame
    start_line: int = 0

    @property
    def is_kernel(self):
        return self.mapping is not None and self.mapping.is_kernel


@dataclass
class Sample:
    frames: list  # leaf first
    values: dict  # by the name of the sample type
    labels: dict  # each a str or an int

    @property
    def names(self):
        return [frame.name for frame in self.frames]


def _require(condition, complaint):
    if not condition:
        raise BadProfile(complaint)


def _require_distinct(what, entries):
    seen = set()
    for entry in entries:
        _require(entry not in seen, f"duplicate {what}: {entry!r}")
        seen.add(entry)


def _require_user_address(address):
    _require(address < KERNEL_HALF or address in VSYSCALL_PAGE, f"kernel address {address:#x}")


class _Table:
    """Entries numbered from `first`, which remembers those that were looked up."""

    def __init__(self, what, entries, first=1):
        self.what = what
        self.entries = dict(enumerate(entries, first))
        self.unused = set(self.entries) - {0}
        _require_distinct(what, self.entries.values())

    @classmethod
    def of(cls, what, messages, convert):
        ids = [message.id for message in messages]
        _require(ids == list(range(1, len(ids) + 1)), f"{what} ids are not 1..N in order")
        return cls(what, map(convert, messages))

    def __getitem__(self, key):
        _require(key in self.entries, f"{self.what} {key} does not exist")
        self.unused.discard(key)
        return self.entries[key]

    def require_all_used(self):
        if self.unused:
            raise BadProfile(f"unused {self.what}: {self.entries[min(self.unused)]!r}")


class Profile:
    """Has samples, mappings, strings, comments, sample_types (name to unit), default_sample_type,
    period_type (name and unit), period, time_nanos, duration_nanos and uncompressed_size."""

    def __init__(self, data):
        raw = self._decode(data)
        self._strings = text = _Table("string", self.strings, first=0)
        self._mappings = _Table.of("mapping", raw.mapping, self._mapping)
        self._functions = _Table.of("function", raw.function, self._function)
        self._locations = _Table.of("location", raw.location, self._location)

        self.sample_types = {text[each.type]: text[each.unit] for each in raw.sample_type}
        _require(0 < len(self.sample_types) == len(raw.sample_type), "no or repeated sample types")
        self.default_sample_type = text[raw.default_sample_type] or list(self.sample_types)[-1]
        _require(self.default_sample_type in self.sample_types, "unknown default sample type")
        self.period_type = (text[raw.period_type.type], text[raw.period_type.unit])
        self.period = raw.period
        self.time_nanos = raw.time_nanos
        self.duration_nanos = raw.duration_nanos
        self.comments = [text[index] for index in raw.comment]
        self.mappings = list(self._mappings.entries.values())
        self.samples = [self._sample(sample) for sample in raw.sample]

        _require_distinct("sample", ((tuple(message.location_id), frozenset(sample.labels.items()))
                                     for message, sample in zip(raw.sample, self.samples)))
        for table in (self._locations, self._functions, self._mappings, text):
            table.require_all_used()

    def total(self, sample_type=None, within=None, leaf=None, **labels):
        """The sum over samples with the function `within` anywhere, `leaf` on top, and `labels`."""
        sample_type = sample_type or self.default_sample_type
        if sample_type not in self.sample_types:
            raise KeyError(sample_type)
        return sum(sample.values[sample_type] for sample in self.samples
                   if (within is None or within in sample.names)
                   and (leaf is None or sample.names[:1] == [leaf])
                   and labels.items() <= sample.labels.items())

    def _decode(self, data):
        try:
            plain = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
            raw = RawProfile.FromString(plain)
        except (OSError, EOFError, zlib.error, DecodeError) as error:
            raise Undecodable(f"not a pprof file: {error}") from error
        try:
            self.strings = [entry.decode() for entry in raw.string_table]
        except UnicodeDecodeError as error:
            raise BadProfile(f"not UTF-8: {error.object!r}") from error
        _require(self.strings[:1] == [""], "string 0 is not empty")
        self.uncompressed_size = len(plain)
        return raw

    def _mapping(self, raw):
        _require_user_address(raw.memory_start)
        _require_user_address(raw.memory_limit)
        return Mapping(raw.memory_start, raw.memory_limit, raw.file_offset,
                       self._strings[raw.filename], self._strings[raw.build_id], raw.has_functions,
                       raw.has_filenames, raw.has_line_numbers, raw.has_inline_frames)

    def _function(self, raw):
        _require(raw.name, f"function {raw.id} has no name")
        text = self._strings
        return text[raw.name], text[raw.system_name], text[raw.filename], raw.start_line

    def _location(self, raw):
        mapping = self._mappings[raw.mapping_id] if raw.mapping_id else None
        _require(bool(raw.line) == (not mapping or mapping.has_functions),
                 f"location {raw.id} has no line, or its mapping says that it has none")
        _require_user_address(raw.address)
        _require(not (mapping and mapping.is_kernel and raw.address), "kernel frame with address")
        is_shifted = mapping and (mapping.start, mapping.file_offset) == (LOAD_ADDRESS, 0)
        address = raw.address - LOAD_ADDRESS if is_shifted and raw.address else raw.address
        if not raw.line:
            return ((0, Frame("", "", "", 0, address, mapping, inlined=False)),)
        return tuple((line.function_id,
                      Frame(*self._functions[line.function_id][:3], line.line, address, mapping,
                            inlined=depth < len(raw.line),
                            start_line=self._functions[line.function_id][3]))
                     for depth, line in enumerate(raw.line, 1))

    def _sample(self, raw):
        _require(len(raw.value) == len(self.sample_types), "wrong number of values")
        _require(any(raw.value) and min(raw.value) >= 0, f"useless values {list(raw.value)}")
        labels = {}
        for label in raw.label:
            key, unit = self._strings[label.key], self._strings[label.num_unit]
            _require(key and key not in labels, f"empty or repeated label key {key!r}")
            _require(bool(label.str) != bool(label.num or unit), f"label {key} needs one value")
            labels[key] = self._strings[label.str] or label.num
        frames = [frame for id_ in raw.location_id for _, frame in self._locations[id_]]
        return Sample(frames, dict(zip(self.sample_types, raw.value)), labels)


def parse(data):
    return Profile(data)


def read(path):
    return Profile(Path(path).read_bytes())
