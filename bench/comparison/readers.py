"""Reads each profiler's output into the same form."""
import gzip
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator

from slow_server import fields, take_varint

KERNEL_HALF = 1 << 63


@dataclass(frozen=True)
class Frame:
    name: str  # empty if the profiler gave none
    kernel: bool = False
    file: str = ""  # these two are for a frame that is left to a server to name
    address: int = 0


@dataclass
class Stack:
    frames: list[Frame]  # leaf first, without inlined calls
    samples: int


def _name(text: str) -> str:
    """Profilers write the lack of a name as an address, or as something in brackets."""
    return "" if re.fullmatch(r"\[.*\]|0x[0-9a-f]+", text) else text


def perf_script(text: str) -> Iterator[Stack]:
    for sample in text.split("\n\n"):
        if sample.strip():
            yield Stack([Frame(_name(name), int(address, 16) >= KERNEL_HALF) for address, name
                         in re.findall(r"^\t *([0-9a-f]+) (.*)", sample, re.MULTILINE)
                         if address != "f" * 16], 1)  # that one marks where the unwinder gave up


def bpftrace(text: str) -> Iterator[Stack]:
    """Of a map keyed by kstack, ustack and comm."""
    for kernel, user, count in re.findall(r"^@\[(|\n.*?\n), (|\n.*?\n), [^\n]*\]: (\d+)$", text,
                                          re.MULTILINE | re.DOTALL):
        yield Stack([Frame(_name(re.sub(r"\+\d+$", "", line.strip())), is_kernel)
                     for lines, is_kernel in ((kernel, True), (user, False))
                     for line in lines.splitlines() if line.strip()], int(count))


def folded(text: str) -> Iterator[Stack]:
    """Each line starts with the process's name, and the kernel's frames end in _[k]."""
    for names, count in re.findall(r"^(.+) (\d+)$", text, re.MULTILINE):
        yield Stack([Frame(_name(name.removesuffix("_[k]")), name.endswith("_[k]"))
                     for name in names.split(";")[:0:-1]], int(count))


class Message:
    def __init__(self, data: bytes) -> None:
        self._numbers, self._blobs = fields(data)

    def number(self, field: int) -> int:
        return self._numbers.get(field, 0)

    def blobs(self, field: int) -> list[bytes]:
        return self._blobs.get(field, [])

    def messages(self, field: int) -> list["Message"]:
        return [Message(blob) for blob in self.blobs(field)]

    def numbers(self, field: int) -> list[int]:
        """Of a packed field, which may be written unpacked if it has just one."""
        data, at = b"".join(self.blobs(field)), 0
        values = [self._numbers[field]] if field in self._numbers else []
        while at < len(data):
            value, at = take_varint(data, at)
            values.append(value)
        return values


def pprof(data: bytes) -> Iterator[Stack]:
    profile = Message(gzip.decompress(data))
    strings = [each.decode() for each in profile.blobs(6)]
    files = {each.number(1): strings[each.number(5)] for each in profile.messages(3)}
    names = {each.number(1): strings[each.number(2)] for each in profile.messages(5)}
    frames = {each.number(1): Frame(_name(names[each.messages(4)[-1].number(1)]),
                                    files.get(each.number(2), "").startswith("[kernel"))
              for each in profile.messages(4)}
    column = [strings[each.number(1)] for each in profile.messages(1)].index("samples")
    for sample in profile.messages(2):
        yield Stack([frames[each] for each in sample.numbers(1)], sample.numbers(2)[column])


def pyroscope_push(body: bytes) -> Iterator[Stack]:
    for series in Message(body).messages(1):
        for sample in series.messages(2):
            yield from pprof(sample.blobs(1)[0])


def otlp_grpc(body: bytes) -> Iterator[Stack]:
    """In the layout of opentelemetry-proto 1.10. A sample has a time for each occurrence."""
    request = Message(gzip.decompress(body[5:]) if body[0] else body[5:])
    tables, = request.messages(2)
    strings = [each.decode(errors="replace") for each in tables.blobs(5)]
    files = [strings[each.number(4)] for each in tables.messages(1)]
    names = [strings[each.number(1)] for each in tables.messages(3)]
    says_kernel = [any(value.blobs(1) == [b"kernel"] for value in each.messages(2))
                   for each in tables.messages(6)]
    frames = [Frame("".join(names[line.number(1)] for line in each.messages(3)[-1:]),
                    any(says_kernel[index] for index in each.numbers(4)),
                    files[each.number(1)], each.number(2)) for each in tables.messages(2)]
    stacks = [[frames[index] for index in each.numbers(1)] for each in tables.messages(7)]
    for resource in request.messages(1):
        for profile in (each for scope in resource.messages(2) for each in scope.messages(2)):
            for sample in profile.messages(2):
                yield Stack(stacks[sample.number(1)], len(b"".join(sample.blobs(5))) // 8)


PRINTED: dict[str, Callable[[str], Iterator[Stack]]] = {
    "perf": perf_script, "bpftrace": bpftrace, "folded": folded}
PUSHED: dict[str, Callable[[bytes], Iterator[Stack]]] = {"push": pyroscope_push, "otlp": otlp_grpc}


def read(form: str, directory: Path, pushed_since: float = 0) -> list[Stack]:
    if form in PRINTED:
        return list(PRINTED[form]((directory / "output").read_text(errors="replace")))
    return [stack for path in directory.glob("push-*") if path.stat().st_mtime >= pushed_since
            for stack in PUSHED[form](path.read_bytes())]
