"""Where things are in a 64-bit ELF file, read without smolder's help."""
import struct
from functools import cache
from pathlib import Path

PT_LOAD = 1


@cache
def entry_offset(path):
    """The file offset of the entry point."""
    data = Path(path).read_bytes()
    entry, table = struct.unpack_from("<QQ", data, 24)
    size, count = struct.unpack_from("<HH", data, 54)
    for at in range(table, table + size * count, size):
        kind, _, offset, address, _, length = struct.unpack_from("<IIQQQQ", data, at)
        if kind == PT_LOAD and address <= entry < address + length:
            return entry - address + offset
    return None


def sections(data):
    """Each section's name, to the slice of the file that holds it."""
    (table,) = struct.unpack_from("<Q", data, 40)
    size, count, names_index = struct.unpack_from("<HHH", data, 58)
    headers = [struct.unpack_from("<I20xQQ", data, table + size * i) for i in range(count)]
    names = data[headers[names_index][1]:]
    return {names[name:names.index(0, name)].decode(): slice(offset, offset + length)
            for name, offset, length in headers}


def build_id(path):
    data = Path(path).read_bytes()
    return data[sections(data)[".note.gnu.build-id"]][16:].hex()
