"""What report reads, from real producers and as people save it."""
import gzip
import re
import resource
import subprocess

import pytest

from harness import HERE, need
from offline import CPU, answer, error, folded, pprof, run, top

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
    for flags in ([], ["-G"], ["--header", "-F", "+pid"]):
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


@pytest.mark.parametrize("text", [FOLDED, BPFTRACE, PERF], ids=["folded", "bpftrace", "perf"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    expected = answer("report", input=text.encode())

    for data in (text.replace("\n", "\r\n").encode(), text.encode("utf-8-sig"),
                 text.encode("utf-16"), ("\n\n" + text.replace("\n", " \n\n")).encode(),
                 text.rstrip().encode(), gzip.compress(text.encode()), text.expandtabs().encode()):
        assert answer("report", "-", input=data) == expected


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
    (pprof(CPU, [("a;b", [1, 1])])[:-12], "gzip data is cut off at offset"),
    (gzip.decompress(pprof(CPU, [("a;b", [1, 1])]))[:39], "the field at offset"),
    (b"PERFILE2\0\0", "perf script | smolder report"),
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


def test_hostile_names_stay_text_in_every_table():
    name = "\x1b[2J\u202e\x9b</script>"
    data = pprof([(name, name)], [(f"{name};{name}2", [5], {"k": name})])

    for view in ([], ["--tree"], ["--function", "script>2"], ["--by=k"], ["--json"]):
        text = run("report", *view, input=data).stdout.decode()
        assert "</script>" in text and text.replace("\n", "").isprintable() and text.isascii()
    assert name in top(input=data)
