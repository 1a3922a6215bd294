"""Reads and writes a daemon's state directory, going by docs/internals/store.md alone."""
import gzip
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import pprof_file

HEADER = struct.Struct("<8sIQQ")
RECORD = struct.Struct("<II")
LABEL, PROFILE, LIVES = 1, 2, 3


@dataclass
class Window:
    path: Path
    time_nanos: int
    duration_nanos: int
    labels: dict
    profiles: dict  # kind to pprof_file.Profile
    raw_profiles: dict  # kind to bytes

    @property
    def unsent(self):
        return self.path.suffix == ".unsent"


def read(path):
    data = Path(path).read_bytes()
    body, checksum = data[:-4], int.from_bytes(data[-4:], "little")
    magic, version, time_nanos, duration_nanos = HEADER.unpack_from(body)
    if (magic, version, checksum) != (b"SMOLDWIN", 1, zlib.crc32(body)):
        raise ValueError(f"{path} is not a sound window file of format 1")
    window = Window(Path(path), time_nanos, duration_nanos, {}, {}, {})
    offset = HEADER.size
    while offset < len(body):
        record_type, length = RECORD.unpack_from(body, offset)
        offset += RECORD.size + length
        name, _, value = body[offset - length:offset].partition(b"\0")
        if record_type == LABEL:
            window.labels[name.decode()] = value.decode()
        elif record_type == PROFILE:
            window.profiles[name.decode()] = pprof_file.parse(value)
            window.raw_profiles[name.decode()] = value
    return window


def read_all(state_dir):
    """Oldest first. A daemon that is running may rename or remove a file under this."""
    paths = sorted((Path(state_dir) / "windows").iterdir())
    return [read(path) for path in paths if path.suffix in (".window", ".unsent")]


def write_unsent(state_dir, number, window, time_nanos):
    """Stores the profiles of `window` as if they had begun at `time_nanos`."""
    body = HEADER.pack(b"SMOLDWIN", 1, time_nanos, window.duration_nanos)
    for kind, data in window.raw_profiles.items():
        profile = pprof_file.RawProfile.FromString(gzip.decompress(data))
        profile.time_nanos = time_nanos
        record = kind.encode() + b"\0" + gzip.compress(profile.SerializeToString())
        body += RECORD.pack(PROFILE, len(record)) + record
    path = Path(state_dir) / f"windows/{number:010}-{time_nanos}-{window.duration_nanos}.unsent"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
