"""What report reads, from real producers and as people save it."""
import gzip
import re
import resource
import struct
import subprocess

import pytest

from harness import BINARY, HERE, need
from offline import CPU, answer, error, folded, pprof, run, top
from pprof_file import RawProfile

FOLDED = "main;work 3\nmain;read;vfs_read_[k] 2\n"
BPFTRACE = """Attaching 2 probes...
Tracing... Hit Ctrl-C to end.

@total: 9
@by_name[sh]: 4
@bytes[
    grow+12
    main+4
]: 4096
@cpu[app,
    read+17
    std::map<int, char>::operator[](int const&)+0x1f
    0x7f0012345678
,
    vfs_read+1
    entry_SYSCALL_64_after_hwframe+118
]: 5
@cpu[app,
    main+8
, ]: 3
@cpu[app, , ]: 1
"""
PERF = """# ========
Web Content 2  4000/4001 [001]  100.000000:    1000000 cpu-clock:pppH:
\tffffffff81000010 vfs_read+0x10 ([kernel.kallsyms])
\t            1130 inner(int, char)+0x4 (inlined)
\t            1130 main+0x20 (/opt/my app/bin (deleted))
\t           27249 [unknown] (/usr/lib/libc.so.6)

app  7 [000]  101.000000:    3000000 cpu-clock:pppH:
\t            1130 main+0x20 (/bin/app)

app  7 [000]  101.500000:         10 page-faults:      1130 touch+0x2 (/bin/app)
"""
DTRACE = """dtrace: script 'allocs.d' matched 3 probes
CPU     ID                    FUNCTION:NAME
  1      2                             :END

  store
              genunix`kmem_alloc+0x10
              libc.so.1`read+0x15
              store`Table::load(char const*, int)+0x2a
              store`0x4011a0
                4

  store
              libc.so.1`malloc
              store`main+0x1c
               21
"""
HEAPTRACK = """reading file "heaptrack.store.7.zst" - please wait, this might take some time...
finished reading file, now analyzing data:

MOST CALLS TO ALLOCATION FUNCTIONS
90 calls to allocation functions with 9.00K peak consumption from
grow
  at /src/vec.h:3
  in /bin/store
push
  at /src/vec.c:14
80 calls with 8.00K peak consumption from:
    load
      at /src/main.c:6
      in /bin/store
    0x7f0000001234
      in /usr/lib/libc.so.6
  and 10 from 2 other places

2 calls to allocation functions with 0B peak consumption from
main
  in /bin/store
2 calls with 0B peak consumption from:

PEAK MEMORY CONSUMERS
9.00K peak memory consumed over 90 calls from
grow
  in /bin/store

total runtime: 0.01s.
calls to allocation functions: 100 (10000/s)
"""
GO_PROGRAM = """package main
import ("os"; "runtime"; "runtime/pprof"; "sort"; "strconv"; "time")
var kept [][]string
func grow(depth int) (all []string) {
    if depth > 0 { all = grow(depth - 1) }
    for i := 0; i < 100; i++ { all = append(all, strconv.Itoa(i * 7919)) }
    return
}
func main() {
    runtime.MemProfileRate = 4096
    cpu, _ := os.Create("cpu")
    heap, _ := os.Create("heap")
    pprof.StartCPUProfile(cpu)
    for start := time.Now(); time.Since(start) < time.Second/2; {
        kept = append(kept[len(kept)/100:], grow(9))
        sort.Strings(kept[len(kept)-1])
    }
    pprof.StopCPUProfile()
    runtime.GC()
    pprof.WriteHeapProfile(heap)
}
"""


def go_top(path, sample_type, unit):
    text = subprocess.run([need("go"), "tool", "pprof", "-top", "-nodefraction=0", "-nodecount=0",
                           "-symbolize=none", f"-sample_index={sample_type}", f"-unit={unit}",
                           path],
                          capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+%  (.*?)(?: \(\S*inline\))?$", text,
                      re.M)
    return {name: (int(flat), int(cum)) for flat, cum, name in rows if int(cum)}


def test_values_equal_go_tool_pprof_on_profiles_from_gos_runtime(tmp_path):
    (tmp_path / "main.go").write_text(GO_PROGRAM)
    subprocess.run([need("go"), "run", "main.go"], cwd=tmp_path, check=True)
    for name, sample_type, unit in (("cpu", "cpu", "ns"), ("heap", "alloc_space", "B"),
                                    ("heap", "inuse_space", "B")):
        ours = top(tmp_path / name, "--type", sample_type)

        assert len(ours) > 2 and ours == go_top(tmp_path / name, sample_type, unit)


def test_values_equal_go_tool_pprof_on_our_own_profiles(smolder, build):
    cpu = smolder.capture("--frequency=999", "--", build("deep"), 50, 100).paths["cpu"]
    heap = smolder.capture("--heap-sample-bytes=1", "--", build("heap_mix"), 1,
                           kinds=["memory"]).paths["memory"]

    # pprof adds up functions of one name, such as libc's clock_gettime and the vDSO's.
    ours = {}
    for row in answer("report", cpu)["functions"]:
        self, total = ours.get(name := row.get("function", row["name"]), (0, 0))
        ours[name] = self + row["self"], max(total, row["total"])
    assert ours == go_top(cpu, "cpu", "ns") != {}
    assert top(heap) == go_top(heap, "alloc_space", "B") != {}


def test_real_perf_output_has_exact_totals(root, build, tmp_path):
    perf = subprocess.check_output([HERE.parents[1] / "scripts/kernel-tool", "perf"], text=True)
    subprocess.run([perf.strip(), "record", "-qgN", "-e", "cpu-clock", "-F999", "--no-bpf-event",
                    build("chain", "-fno-omit-frame-pointer"), "200"], cwd=tmp_path, check=True)

    def script(*args):
        return subprocess.check_output([perf.strip(), "script", *args], cwd=tmp_path)

    periods = [int(word) for word in script("-F", "period", "-G").split()]
    in_inner = script("-F", "ip,sym", "-G").split().count(b"inner")
    for flags in ([], ["-G"], ["--header", "-F", "+pid"], ["-F", "+misc"], ["-F", "-tid"],
                  ["-G", "-F", "-dso"], ["-F", "+insn,+insnlen"], ["-G", "-F", "+insn"]):
        assert answer("report", input=script(*flags))["total"] == sum(periods)
        assert top("--type=samples", input=script(*flags))["inner"][0] == in_inner > 50


def test_real_bpftrace_output_has_exact_totals(root, build, spawn):
    program = build("heap_mix", "-fno-omit-frame-pointer")
    output = bytes(spawn(need("bpftrace"), "-c", f"{program} 1", "-e", f"""
        uprobe:{program}:small_freed, uprobe:{program}:medium_kept /pid == cpid/ {{
            @calls[ustack, comm] = count(); @bytes[ustack(perf)] = sum(100); @all = count() }}""",
                         stdin=subprocess.DEVNULL).wait().stdout)
    count = int(re.search(rb"@all: (\d+)", output)[1])

    assert answer("report", "--type=calls", input=output)["total"] == count > 0
    assert answer("report", "--type=@bytes", input=output)["total"] == 100 * count


def test_bpftrace_maps_keys_and_stacks_are_told_apart():
    data = BPFTRACE.encode()

    assert folded("--type=bytes", input=data) == {"main;grow": 4096}
    assert folded("--type=cpu", input=data) == {
        "0x7f0012345678;std::map<int, char>::operator[](int const&);read;"
        "entry_SYSCALL_64_after_hwframe_[k];vfs_read_[k]": 5, "main": 3, "[unknown]": 1}
    assert answer("report", "--type=cpu", "--by=key1", input=data)["labels"] == [
        {"value": "app", "total": 9}]
    assert error("report", "--type=by_name", input=data).endswith("choose from @bytes, @cpu")


def test_perf_events_names_and_periods_are_kept():
    assert folded("--type=cpu", input=PERF.encode()) == {
        "Web Content 2;[libc.so.6];main;inner(int, char);vfs_read_[k]": 10**6,
        "app;main": 3 * 10**6}
    assert top("--type=page-faults", input=PERF.encode()) == {"touch": (10, 10)}


@pytest.mark.parametrize("text", [FOLDED, BPFTRACE, PERF, DTRACE, HEAPTRACK],
                         ids=["folded", "bpftrace", "perf", "dtrace", "heaptrack"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    expected = answer("report", input=text.encode())

    for data in (text.replace("\n", "\r\n").encode(), text.encode("utf-8-sig"),
                 text.encode("utf-16"), ("\n\n" + text.replace("\n", " \n\n")).encode(),
                 text.encode("utf-32"), ("\ufeff" + text).encode("utf-16-be"),
                 gzip.compress(text[:20].encode()) + gzip.compress(text[20:].encode()),
                 text.rstrip().encode(), gzip.compress(text.encode()), text.expandtabs().encode()):
        assert answer("report", "-", input=data) == expected


def entry(count, *frames):
    return "@m[\n" + "".join(f"    {frame}\n" for frame in frames) + f"]: {count}\n"


@pytest.mark.parametrize("printings, expected, remark", [
    ([[(7, "a+1")], [(7, "a+1")]], {"a": 7}, "the last counts are used"),
    ([[(2, "a+1"), (5, "b+1")], [(1, "c+1"), (6, "b+1"), (9, "a+1")]], {"a": 9, "b": 6, "c": 1},
     "the last counts are used"),
    ([[(2, "a+1"), (5, "b+1")], [(3, "b+1"), (4, "a+1")]], {"a": 6, "b": 8}, "are added"),
    ([[(3, "a+1"), (3, "a+1")]], {"a": 6}, ""),
    ([[(3, "a+1")], [(4, "a+2")]], {"a": 7}, ""),
], ids=["twice", "growing", "cleared", "two processes", "two call sites"])
def test_a_map_that_is_printed_again_counts_each_event_once(printings, expected, remark):
    text = "\n".join("".join(entry(*row) for row in rows) for rows in printings)

    for data in (text.encode(), text.replace("\n", "\n\n").encode()):
        stderr = run("report", input=data).stderr.decode()
        assert folded(input=data) == expected
        assert remark in stderr and bool(remark) == bool(stderr)


def test_a_short_kernel_stack_is_the_leaf_whichever_key_it_is():
    def both(first, second):
        return f"@[\n    {first}\n, \n    {second}\n]: 1\n"

    for order in (1, -1):
        text = both(*["send+1", "tcp_push+2"][::order]) + both(*["main+1", "dput+2"][::order])
        assert folded(input=text.encode()) == {"send;tcp_push_[k]": 1, "main;dput_[k]": 1}
    assert b"put kstack first" in run("report", input=both("a+1", "b+1").encode()).stderr


def test_a_bpftrace_key_keeps_the_commas_within_its_brackets():
    data = b"@[Map<int, f(a, b)>::at(), 7, \n    at+0\n]: 5\n@[a<b, 8, \n    at+0\n]: 6\n"

    assert [[row["value"] for row in answer("report", "--by", key, input=data)["labels"]]
            for key in ("key1", "key2")] == [["a<b", "Map<int, f(a, b)>::at()"], ["8", "7"]]


HEAD = "db 41 2.500000: 250 cpu-clock:"
CHAIN = "\n\t4010 scan+0x2 (/bin/db)\n"


@pytest.mark.parametrize("sample, stack", [
    ("#2 io 41 2.500000: 250 cpu-clock:" + CHAIN, "#2 io;scan"),
    ("db 41 [003] K  2.500000: 250 cpu-clock:" + CHAIN, "db;scan"),
    ("db 41 2030-01-31 03:15:00.250000  2.500000: 250 cpu-clock:" + CHAIN, "db;scan"),
    ("db  2.500000: 250 cpu-clock:" + CHAIN, "db;scan"),
    ("  41 2.500000: 250 cpu-clock:" + CHAIN, "scan"),
    (HEAD + CHAIN + " ABI:2    AX:0x7 \n", "db;scan"),
    (HEAD + CHAIN + " ilen: 2 insn: 31 c0\n", "db;scan"),
    (HEAD + CHAIN + "|7        case 1 next:\n", "db;scan"),
    (HEAD + CHAIN + "  db.c:7\n", "db;scan"),
    (HEAD + "             4010 scan+0x2\n", "db;scan"),
    (HEAD + "             4010 scan+0x2 (/bin/db) insn: 31 c0\n", "db;scan"),
    (HEAD + "     7ffc00001000             4010 scan+0x2 (/bin/db)\n", "db;scan"),
    (HEAD + "\n\t81a0 inner (inlined)\n\t81a0 dput (/boot/vmlinux-6.1)\n"
     "\t20 xfs_read (/lib/modules/6.1/xfs.ko.xz)" + CHAIN,
     "db;scan;xfs_read_[k];dput_[k];inner_[k]"),
    (HEAD + "\n\t7f10 a.B.get->a.C.size (/tmp/perf-41.map)\n\t4010 P::operator->x (/bin/db)\n",
     "db;P::operator->x;a.B.get;a.C.size"),
])
def test_perf_output_with_other_fields_has_the_same_stacks(sample, stack):
    for data in (sample + "\n" + sample, "# cmdline : perf record -p 41 x:\n#\n" + sample * 2):
        assert folded("--type=cpu", input=data.encode()) == {stack: 500}


def test_a_tracepoints_arguments_are_told_from_its_only_frame():
    head = "db 41 [000] 2.500000: syscalls:sys_enter_close: fd: 0x00000003"
    data = f"{head}     7f0000004010 close (/lib/libc.so.6)\n{head}\n"

    assert folded(input=data.encode()) == {"db;close": 1, "db": 1}


def test_cpu_time_is_the_default_wherever_it_is():
    faults = b"db 41 2.4: 9 page-faults:" + CHAIN.encode()

    for data in (pprof([("cpu", "nanoseconds"), ("waits", "count")], [("scan", [250, 0])]),
                 faults + (HEAD + CHAIN).encode()):
        assert top(input=data) == {"scan": (250, 250)}


def test_a_name_may_end_in_a_number():
    assert folded(input=b"main;worker 1 5\nmain;idle 2\n") == {"main;worker 1": 5, "main;idle": 2}


def test_dtrace_stacks_keys_and_modules_are_read():
    assert folded(input=DTRACE.encode()) == {
        "[store];Table::load(char const*, int);read;kmem_alloc_[k]": 4, "main;malloc": 21}
    assert answer("report", "--by=key1", input=DTRACE.encode())["labels"] == [
        {"value": "store", "total": 25}]
    assert answer("report", input=DTRACE.encode() * 2)["total"] == 25


def test_heaptrack_calls_add_up_to_its_total():
    assert folded(input=HEAPTRACK.encode()) == {
        "[libc.so.6];load;push;grow": 80, "[other callers];push;grow": 10, "main": 2,
        "[other sites]": 8}
    assert b"vec.h:3" in run("report", "--lines", input=HEAPTRACK.encode()).stdout


def edited(data, **strings):
    profile = RawProfile.FromString(gzip.decompress(data))
    for field, text in strings.items():
        setattr(profile, field, len(profile.string_table))
        profile.string_table.append(text.encode())
    return profile


def test_functions_may_be_numbered_from_0():
    profile = edited(pprof(CPU, [("main;scan", [1, 5])]))
    for function, location in zip(profile.function, profile.location):
        function.id = location.line[0].function_id = function.id - 1

    assert top(input=profile.SerializeToString()) == {"scan": (5, 5), "main": (0, 5)}


def test_dropped_frames_go_as_in_go_tool_pprof(tmp_path):
    profile = edited(
        pprof(CPU, [("main;load;operator new[](unsigned long);sbrk", [1, 1]),
                    ("rt.start;main;rt.panic;save;rt.alloc16", [1, 20]), ("main;malloc2", [1, 300]),
                    ("main;inlined;lock", [1, 4000])]),
        drop_frames=r"malloc|operator new(?:\[\])?|^rt\.[a-z]+\d*$", keep_frames=r"rt\.panic")
    profile.function.add(id=99, name=len(profile.string_table))
    profile.string_table.append(b"malloc")
    profile.location[-1].line.insert(0, type(profile.location[-1].line[0])(function_id=99))
    (path := tmp_path / "heap").write_bytes(profile.SerializeToString())

    assert folded("--type=cpu", path) == {"main;load": 1, "rt.start;main;rt.panic;save": 20,
                                          "main;malloc2": 300, "main;inlined": 4000}
    assert top(path) == go_top(path, "cpu", "ns")


def test_a_pattern_that_could_take_hours_to_compile_drops_nothing():
    for pattern in ("(((a{99}){99}){99}){99}|b", "(" * 40 + "b" + ")+" * 40, "b" + "+" * 40):
        data = edited(pprof(CPU, [("a;b", [1, 1])]), drop_frames=pattern).SerializeToString()

        assert b"all frames are kept" in run("report", input=data).stderr
        assert folded(input=data) == {"a;b": 1}


def test_perf_clock_ticks_without_a_period_are_not_nanoseconds():
    ticks = b"app 12 1.5: cpu-clock:\n\t118f spin (/app)\n\n" * 3

    assert run("report", input=ticks).stdout.startswith(b"cpu-clock: 3\n")


def test_bpftrace_frames_in_perfs_style_keep_their_whole_names_and_files():
    text = (b"@[\n\t7f01a4 read+4 (/usr/lib/libc.so.6)\n\t55d01c 0x55d01c ([unknown])\n"
            b"\t7ffe10 time ([vdso])\n\t55d0a0 main+12 (/app)\n]: 2\n")

    assert {row["name"]: row["class"] for row in answer("report", input=text)["functions"]} == {
        "read": "system", "0x55d01c": "native", "time": "system", "main": "native"}


def test_names_keep_their_spaces_semicolons_and_brackets():
    names = ["a b 1", "f(La;Lb;)V", "Lx/Y;::z", "<[u8; 32] as T>::go", "cut(off, ", "op[]"]

    assert top(input=f"{';'.join(names)} 2.0".encode()).keys() == {name.strip() for name in names}


@pytest.mark.parametrize("data, cause", [
    (b"", "it is empty"),
    (b"hello world\n", "line 1: 'hello world' is not pprof"),
    (b"a;b 1\n\na;b;c", "line 3: 'a;b;c' does not end with a count"),
    (b"a;b 99999999999999999999\n", "does not fit in 63 bits"),
    (b"@[\n  a+1\n]: 18446744073709551615\n\n", "line 3: the count does not fit"),
    (b"app 12\n\t118f spin\n", "its -F needs comm, tid and time"),
    (BPFTRACE.encode()[:190], "line 12: the entry of @cpu from line 10"),
    (PERF.encode()[:160], "line 4: the output is cut off"),
    (pprof(CPU, [("a;b", [1, 1])])[:-12], "gzip data is cut off or damaged between offsets 0"),
    (gzip.decompress(pprof(CPU, [("a;b", [1, 1])]))[:39], "the field at offset"),
    (b"PERFILE2\0\0", "perf script | smolder report"),
    (b"main;load 4 9\nmain;save 7 0\n", "two counts, as difffolded writes them"),
    (b"heap profile: 1: 64 [2: 128] @ heap/1048576\n1: 64 [2: 128] @ 0x10\n", "text heap profile"),
    (b"goroutine profile: total 1\n1 @ 0x10\n", "a text profile from Go; fetch it without debug="),
    (b"--- mutex:\ncycles/second=1\n", "a text profile from Go"),
    (b"goroutine 1 [running]:\nmain.main()\n", "a dump of Go's goroutines"),
    (struct.pack("<8Q", 0, 3, 0, 10000, 0, 0, 1, 0), "a CPU profile from gperftools; convert it"),
    (b'{"type": "attached_probes", "data": {"probes": 2}}\n', "without -f json"),
    (b"\x28\xb5\x2f\xfd\0\0", "compressed with zstd"),
    (b"<!DOCTYPE html>\n<title>Error 404\n", "a web page"),
    (b"@[\n  a+1\n]: 1,000\n\n", "'1,000' is not a whole number"),
    (DTRACE.encode()[:-4], "the last stack has no count"),
    (b"\xff\xfea\0 \x001", "the UTF-16LE text is damaged or cut off at offset 6"),
    (b"main;load 1\nmain;save\0 2\n", "a NUL byte at offset 21"),
    (b"a;" * 20000 + b"a 1", "over the limit of 16384 frames"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_file_gets_its_name_its_place_and_the_cause(tmp_path, data, cause):
    (tmp_path / "bad").write_bytes(data)
    line = error("report", "bad", cwd=tmp_path)

    assert line.startswith("smolder: error: bad: ") and cause in line


def test_a_gzip_bomb_and_a_huge_file_are_refused_in_bounded_memory(tmp_path):
    (tmp_path / "bomb").write_bytes(gzip.compress(bytes(1 << 20)) * 10_000)
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(1 << 40)

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (700 << 20, 700 << 20))

    for name in ("bomb", "huge"):
        assert "limit" in error("report", tmp_path / name, preexec_fn=limit)


@pytest.mark.parametrize("args", [["report", "--json", "many"], ["merge", "many", "many"],
                                  ["diff", "many", "one", "-o", "x.html"]], ids=lambda a: a[0])
def test_running_out_of_memory_exits_with_2_and_never_gives_part_of_an_answer(tmp_path, args):
    (tmp_path / "one").write_text("main 1\n")
    (tmp_path / "many").write_bytes(gzip.compress(b"".join(b"main;f%d 1\n" % i
                                                           for i in range(20_000))))
    whole = run(*args, cwd=tmp_path).stdout

    def attempt(mib):
        return subprocess.run([BINARY, *args], cwd=tmp_path, capture_output=True, preexec_fn=(
            lambda: resource.setrlimit(resource.RLIMIT_DATA, (mib << 20, mib << 20))))

    mib = 4
    while (done := attempt(mib)).returncode:
        assert done.returncode == 2 and b"out of memory" in done.stderr, done.stderr
        mib += mib // 4
    assert mib > 4 and done.stdout == whole


def test_advice_about_a_label_names_one_that_exists():
    data = PERF.encode()

    for args in (["report", "--match=thread=x"], ["report", "--by=thread"],
                 ["merge", "--split-by=thread", "-o", "x.pb.gz"]):
        cause, _, keys = error(*args, input=data).partition("; choose from ")
        assert cause.endswith("no sample has the label 'thread'")
        assert set(keys.split(", ")) == {"comm", "pid", "tid"}
    advice = re.search(r"smolder (report --by \w+)",
                       error("report", "--match=thread!=x,comm=x", input=data))[1]
    assert b"Web Content 2" in run(*advice.split(), input=data).stdout


def test_hostile_names_stay_text_in_every_table():
    name = "\x1b[2J\u202e\x9b</script>"
    data = pprof([(name, name)], [(f"{name};{name}2", [5], {"k": name})])

    for view in ([], ["--tree"], ["--function", "script>2"], ["--by=k"], ["--json"]):
        text = run("report", *view, input=data).stdout.decode()
        assert "</script>" in text and text.replace("\n", "").isprintable() and text.isascii()
    assert name in top(input=data)
