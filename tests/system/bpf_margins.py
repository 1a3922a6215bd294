"""Works out the BPF programs' stack use and call depth, as the verifier of Linux 6.1 does."""
import functools
import re
import subprocess
from collections import defaultdict

from harness import BINARY, need

STACK_LIMIT, DEPTH_LIMIT = 512, 8
STACK_UNIT = 32  # to which Linux 6.1 rounds each frame up; later kernels use 16


@functools.cache
def functions():
    """Each function's bytes of stack, and the functions that it calls or hands to bpf_loop."""
    listing = subprocess.run(
        [need("llvm-objdump"), "-dr", "--no-show-raw-insn",
         BINARY.parent / "bpf/programs/programs.bpf.o"],
        check=True, capture_output=True, text=True).stdout
    starts = {int(at, 16): name for at, name in re.findall(
        r"^(\w+) <(?!LBB)(\w+)>:", listing.split("Disassembly of section")[1], re.M)}
    stack, calls = defaultdict(int), defaultdict(set)
    name = previous = frame_register = None
    for line in listing.splitlines():
        if match := re.match(r"\w+ <(?!LBB)(\w+)>:", line):
            name = match[1]
        elif match := re.search(r"R_BPF_64_(32|64)\s+(\S+)", line):
            if match[2] == ".text":
                number = int(re.search(r"(-?\d+)( ll)?$", previous)[1])
                calls[name].add(starts[(number + 1) * 8 if match[1] == "32" else number])
            elif match[2] in starts.values():
                calls[name].add(match[2])
        elif match := re.search(r"r10 - (\d+)", line):
            stack[name] = max(stack[name], int(match[1]))
        elif match := re.search(r"(r\d) = r10$", line):
            frame_register = match[1]
        elif match := re.search(rf"{frame_register} \+= -(\d+)$", line):
            stack[name], frame_register = max(stack[name], int(match[1])), None
        previous = line
    return {name: (max(-(-stack[name] // STACK_UNIT), 1) * STACK_UNIT, calls[name])
            for name in {*stack, *calls, *starts.values()}}


def chains(name):
    """Every chain of calls from @name, as a list of (function, bytes of stack)."""
    size, callees = functions()[name]
    rests = [rest for callee in sorted(callees) for rest in chains(callee)]
    return [[(name, size), *rest] for rest in rests or [[]]]


def all_chains():
    called = {callee for _, callees in functions().values() for callee in callees}
    return [chain for name in functions() if name not in called for chain in chains(name)]
