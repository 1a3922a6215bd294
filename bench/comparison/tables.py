"""The comparison's figures as Markdown, and how they stand against smolder's targets."""
import statistics
from dataclasses import dataclass
from typing import Iterator, Optional

from overhead import spread

Results = dict[str, list[dict[str, float]]]  # by profiler, then by round
OURS = "smolder"
MIB_PER_MB = 1e6 / (1 << 20)

# The key, the heading and the digits of each row.
ROWS = [
    ("cpu", "CPU, steady, % of the machine", 3),
    ("cpu_bpf", "Of that, in BPF", 3),
    ("cpu_cold", "CPU from a cold start, %", 2),
    ("memory_total", "Memory, steady, MiB", 1),
    ("memory_maps", "Of that, BPF maps", 1),
    ("memory_perf_buffers", "Of that, perf buffers", 1),
    ("peak", "Memory at peak, MiB", 1),
    ("load_cpu", "The load's CPU, % of the machine", 1),
    ("samples_per_second", "Samples a second", 1),
    ("whole", "Stacks whole, %", 1),
    ("whole_steady", "Whole after a daemon's cold start, %", 1),
    ("whole_and_named", "Whole and fully named, %", 1),
    ("frames", "Frames a stack", 1),
    ("named_frames", "Of those, named", 1),
    ("sent", "Sent a window, KiB", 1),
    ("first_profile", "First profile, s", 1),
]
RATIOS = ("cpu", "cpu_cold", "memory_total", "peak", "sent")


@dataclass
class Target:
    text: str
    key: str
    bound: float
    digits: int
    peer: Optional[str] = None  # the bound is then on smolder's figure over this one's
    at_least: bool = False


TARGETS = [
    Target("CPU, % of the machine", "cpu", 0.1, 3),
    Target("CPU, over perf-dwarf's", "cpu", 1 / 3, 3, peer="perf-dwarf"),
    Target("CPU, over otel's", "cpu", 0.2, 3, peer="otel"),
    Target("CPU from a cold start, %", "cpu_cold", 1.4, 2),
    Target("Bytes sent, over otel's", "sent", 1.5, 2, peer="otel"),
    Target("Steady memory on two CPUs, MiB (25 MB)", "memory_total", 25 * MIB_PER_MB, 1),
    Target("Steady memory, over otel's", "memory_total", 0.25, 3, peer="otel"),
    Target("Peak memory, MiB (100 MB)", "peak", 100 * MIB_PER_MB, 1),
    Target("Wake-ups a second, idle", "idle_wakeups", 2, 1),
    Target("Start to first sample, ms", "first_sample_ms", 150, 0),
    Target("Stacks whole, %", "whole", 99.5, 2, at_least=True),
]


def _values(results: Results, key: str, peer: Optional[str] = None) -> list[float]:
    """smolder's, or its ratios to a peer's within each round."""
    ours = [each[key] for each in results.get(OURS, []) if key in each]
    if peer is None:
        return ours
    return [a / b[key] for a, b in zip(ours, results.get(peer, [])) if b[key]]


def _table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def verdicts(results: Results, emulated: bool) -> Iterator[list[str]]:
    """By the median. Emulation distorts all but ratios and shares of stacks."""
    for target in TARGETS:
        values = _values(results, target.key, target.peer)
        if values and (not emulated or target.peer or target.key == "whole"):
            median = statistics.median(values)
            met = median >= target.bound if target.at_least else median <= target.bound
            yield [target.text, f"at {'least' if target.at_least else 'most'} {target.bound:.3g}",
                   spread(values, target.digits), "met" if met else "missed"]
    whole = {name: statistics.median(each["whole"] for each in rounds)
             for name, rounds in results.items()}
    if (ours := whole.pop(OURS, None)) is not None and whole:
        best = max(whole, key=whole.__getitem__)
        yield ["Stacks whole, beside the best peer, %", f"at least {whole[best]:.2f} ({best})",
               f"{ours:.2f}", "met" if ours >= whole[best] else "missed"]


def render(results: Results, emulated: bool) -> str:
    tables = [_table(["", *results], [
        [heading, *(spread([each[key] for each in rounds], digits) for rounds in results.values())]
        for key, heading, digits in ROWS])]
    peers = [name for name in results if name != OURS]
    if OURS in results and peers:
        tables.append(_table(["smolder's, over that of", *peers], [
            [heading.partition(", %")[0].removesuffix(", MiB").removesuffix(", KiB"),
             *(spread(_values(results, key, peer), 3) for peer in peers)]
            for key, heading, _ in ROWS if key in RATIOS]))
    if rows := list(verdicts(results, emulated)):
        tables.append(_table(["smolder", "Target", "Measured", ""], rows))
    return "\n\n".join(tables)
