"""One yardstick for every profiler's stacks, which trusts no profiler's own verdict."""
import re
import subprocess
from functools import cache
from pathlib import Path

from comparison import programs
from comparison.readers import Frame, Stack

# Where a thread's stack begins. Go's scheduler starts afresh at mcall and morestack.
ROOT = re.compile(r"_start|_dl_start(_user)?|_dl_init|__libc_start_(call_)?main(_impl)?|"
                  r"start_thread|(__GI_)?_*clone3?|"
                  r"runtime\.(goexit|mstart|mcall|morestack|rt0_go|clone)(\.abi0)?")
# A stripped program's _start has no name, so a root may have one frame beyond it.
ROOT_DEPTH = 2
# A thread in these has no user stack to walk.
NO_USER_STACK = {"kthread", "do_exit", "load_elf_binary"}


@cache
def _name_in_libc(file: str, address: int) -> str:
    """What a server would make of an address in the C library or its loader."""
    for path in programs.libraries(programs.find("cat")):
        if Path(path).name == Path(file).name:
            return subprocess.check_output(["addr2line", "-fie", path, hex(address)],
                                           text=True).splitlines()[-2]
    return ""


def _is_root(frame: Frame) -> bool:
    name = frame.name or (frame.file and _name_in_libc(frame.file, frame.address))
    return bool(ROOT.fullmatch(name.partition("@")[0]))


def is_whole(frames: list[Frame]) -> bool:
    user = [frame for frame in frames if not frame.kernel]
    return (any(map(_is_root, user[-ROOT_DEPTH:]))
            or any(frame.kernel and frame.name in NO_USER_STACK for frame in frames))


def shares(stacks: list[Stack]) -> dict[str, float]:
    """In percent, weighted by samples."""
    total = sum(stack.samples for stack in stacks)
    if not total:
        raise ValueError("there are no samples")
    whole = [stack for stack in stacks if is_whole(stack.frames)]
    frames = sum(stack.samples * len(stack.frames) for stack in stacks)
    named = sum(stack.samples for stack in stacks for frame in stack.frames if frame.name)
    return {
        "samples": total,
        "whole": 100 * sum(stack.samples for stack in whole) / total,
        "whole_and_named": 100 * sum(stack.samples for stack in whole
                                     if all(frame.name for frame in stack.frames)) / total,
        "frames": frames / total,
        "named_frames": named / total,
    }
