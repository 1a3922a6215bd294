"""The comparison in bench/ judges stacks, counts memory and reads output correctly."""
import gzip
import mmap
import re
import subprocess
from pathlib import Path

import pytest

import pprof_file
from comparison import judge, meter, programs, readers, tables
from comparison.readers import Frame, Stack


def user(*names):
    return [Frame(name) for name in names]


def kernel(*names):
    return [Frame(name, kernel=True) for name in names]


def message(*fields):
    """From pairs of a field's number and its value: a small number, or bytes."""
    def varint(n):
        return bytes([n]) if n < 0x80 else bytes([n & 0x7f | 0x80]) + varint(n >> 7)

    return b"".join(varint(number << 3) + varint(value) if isinstance(value, int)
                    else varint(number << 3 | 2) + varint(len(value)) + value
                    for number, value in fields)


@pytest.mark.parametrize("frames, whole", [
    (user("f", "main", "__libc_start_call_main", "__libc_start_main@@GLIBC_2.34", ""), True),
    (kernel("do_syscall_64") + user("f", "start_thread", "__GI___clone3"), True),
    (user("main.f", "runtime.goexit.abi0"), True),
    (kernel("unmap_vmas", "do_exit", "do_syscall_64"), True),
    (user("f", "main"), False),
    (user("f", "do_exit"), False),
    (user("f", "__libc_start_call_main", "", ""), False),
    (user("f", "lib_start"), False),
    (kernel("vfs_read", "do_syscall_64"), False),
    ([], False),
])
def test_a_stack_is_whole_only_if_it_ends_at_a_root(frames, whole):
    assert judge.is_whole(frames) == whole


def test_an_address_in_libc_is_judged_by_its_function():
    libc, = (path for path in programs.libraries("/bin/cat") if "libc.so" in path)
    symbols = subprocess.check_output(["nm", "-D", libc], text=True)

    def ends_in(name):
        address = int(re.search(rf"(\w+) . {name}@", symbols)[1], 16)
        return judge.is_whole([Frame("", file="libc.so.6", address=address + 1), Frame("")])

    assert ends_in("__libc_start_main") and not ends_in("malloc")


def test_shares_are_weighted_by_samples():
    assert judge.shares([Stack(user("f", "_start"), 1), Stack(user("", "_start"), 3),
                         Stack(user("f", "g"), 4)]) == {
        "samples": 8, "whole": 50, "whole_and_named": 12.5, "frames": 2, "named_frames": 13 / 8}


@pytest.mark.parametrize("form, text, samples", [
    ("perf", "xz \n\tffffffff81000010 vfs_read\n\t           f8001 read\n"
             "\t            1234 [unknown]\n\tffffffffffffffff [unknown]\n\n"
             "xz \n\t  10 f(int, int)\n\n", 1),
    ("bpftrace", "@[\n    vfs_read+7\n, \n    read+13\n    0x1234\n, xz]: 5\n"
                 "@[, \n    f(int, int)+2\n, xz]: 5\n", 5),
    ("folded", "xz;[unknown];read;vfs_read_[k] 5\nxz;f(int, int) 5\n", 5),
], ids=["perf", "bpftrace", "folded"])
def test_each_printed_form_reads_the_same(form, text, samples):
    assert list(readers.PRINTED[form](text)) == [
        Stack(kernel("vfs_read") + user("read", ""), samples), Stack(user("f(int, int)"), samples)]


def test_a_push_is_read_without_its_inlined_calls():
    raw = pprof_file.RawProfile(
        string_table=[b"", b"cpu", b"samples", b"[kernel]", b"vfs_read", b"inner", b"f", b"[xz]"],
        sample_type=[{"type": 1}, {"type": 2}], mapping=[{"id": 1, "filename": 3}],
        function=[{"id": n, "name": n + 3} for n in range(1, 5)],
        location=[{"id": 1, "mapping_id": 1, "line": [{"function_id": 1}]},
                  {"id": 2, "line": [{"function_id": 2}, {"function_id": 3}]},
                  {"id": 3, "line": [{"function_id": 4}]}],
        sample=[{"location_id": [1, 2, 3], "value": [5000, 5]}])
    body = message((1, message((2, message((1, gzip.compress(raw.SerializeToString())))))))
    assert list(readers.pyroscope_push(body)) == [Stack(kernel("vfs_read") + user("f", ""), 5)]


def test_otlp_counts_a_sample_for_each_of_its_times():
    dictionary = message(
        (1, b""), (1, message((4, 2))), (3, b""), (3, message((1, 1))),
        (5, b""), (5, b"vfs_read"), (5, b"xz"),
        (6, b""), (6, message((2, message((1, b"kernel"))))),
        (2, b""), (2, message((3, message((1, 1))), (4, b"\1"))), (2, message((1, 1), (2, 300))),
        (7, b""), (7, message((1, b"\1\2"))))
    profile = message((2, message((1, 1), (5, bytes(24))))) + b"\x19" + b"\xff" * 8  # its time
    request = message((1, message((2, message((2, profile))))), (2, dictionary))
    assert list(readers.otlp_grpc(b"\1" + bytes(4) + gzip.compress(request))) == [
        Stack(kernel("vfs_read") + [Frame("", file="xz", address=300)], 3)]


def test_maps_and_perf_buffers_count_once():
    def area(start, name, size, pss):
        return (f"{start}-ffff rw-s 00000000 00:0e 12    {name}\nSize:  {size} kB\n"
                f"Rss:  {size} kB\nPss:  {pss} kB\nPss_Dirty:  1 kB\n")

    shared = area(1000, "anon_inode:[perf_event]", 68, 2) + area(2000, "anon_inode:bpf-map", 9, 9)
    assert meter.mapped_memory([shared + area(3000, "", 90, 7), shared + area(3000, "/a b", 9, 3)]
                               ) == meter.Memory(processes=10 << 10, perf_buffers=68 << 10)


def test_memory_that_is_touched_is_seen():
    def now():
        return meter.mapped_memory([Path("/proc/self/smaps").read_text()]).total

    with mmap.mmap(-1, 64 << 20) as block:
        before = now()
        block[:32 << 20:4096] = b"x" * 8192
        assert now() - before == pytest.approx(32 << 20, rel=0.2)


def test_targets_are_judged_by_the_median_and_within_rounds():
    def rounds(*cpu, whole):
        return [{"cpu": each, "whole": whole} for each in cpu]

    results = {"smolder": rounds(0.05, 0.09, 0.9, whole=99.6),
               "perf-dwarf": rounds(0.1, 0.3, 1.0, whole=99.7)}
    assert {row[0]: row[-1] for row in tables.verdicts(results, emulated=False)} == {
        "CPU, % of the machine": "met", "CPU, over perf-dwarf's": "missed",
        "Stacks whole, %": "met", "Stacks whole, beside the best peer, %": "missed"}
