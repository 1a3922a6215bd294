"""smolder report and smolder merge, on files and on the store."""
import gzip
import subprocess
import time

import pytest

import pprof_file
from harness import BINARY, SECOND, TIMEOUT, clean_environment
from offline import CPU, MEMORY, START, add_window, answer, error, folded, pprof, run, top

MB = 10**6
STACKS = (b"main;walk;walk;leaf 6\nmain;walk 1\nmain;io;read;vfs_read_[k] 3\n"
          b"main;_ZN2ns3addEi;leaf 10\n")


def process(service, pid=1):
    return {"service_name": service, "comm": service, "pid": pid}


@pytest.fixture
def store(tmp_path):
    """Ten minutes. `cache` restarts halfway, and `brief` is gone after a minute."""
    for number in range(1, 61):
        heaps = [("main;fill", [0, 0, 1, 100 * MB], process("cache", 1 + number // 30)),
                 ("main;serve;leak", [1, 1000, number, 1000 * number], process("shop", 5)),
                 ("main;serve;drip", [1, 100, number, 50 * MB + 100 * number], process("shop", 5)),
                 ("main;serve;spike", [0, 0, 1, MB * (number % 7 == 3)], process("shop", 5))]
        heaps += [("main;load", [0, 0, 1, 7 * MB], process("brief", 9))] * (number <= 6)
        add_window(tmp_path, number, {"env": "old" if number <= 20 else "new"}, memory=heaps,
                   cpu=[("main;serve", [2, 20], process("shop", 5)),
                        (f"main;minute{(number - 1) // 6}", [1, 10], process("cache"))])
    return tmp_path


def test_top_counts_recursion_once_and_demangles():
    assert top(input=STACKS) == {"leaf": (16, 16), "vfs_read": (3, 3), "walk": (1, 7),
                                 "main": (0, 20), "ns::add": (0, 10), "io": (0, 3), "read": (0, 3)}
    assert list(top("--sort=total", "-n2", input=STACKS)) == ["main", "leaf"]


def test_the_text_has_units_that_people_read():
    data = pprof(CPU, [("main;work", [3, 1_500_000_000]), ("main;read@[kernel]", [1, 500_000])])

    assert run("report", "--limit=2", input=data).stdout.decode() == """\
cpu: 1.50 s in 10.00 s, from 2030-03-17 18:00:00 to 2030-03-17 18:00:10
--type also has samples.

     self              total          function
   1.50 s  100.0%     1.50 s  100.0%  work
500.00 us    0.0%  500.00 us    0.0%  read [kernel]
and 1 more; --limit 0 shows them
"""


def test_the_tree_has_the_heaviest_branch_first():
    assert [(row["depth"], row["name"], row["self"], row["total"])
            for row in answer("report", "--tree", "--ignore=^io$", input=STACKS)["tree"]] == [
        (0, "main", 0, 17), (1, "ns::add", 0, 10), (2, "leaf", 10, 10), (1, "walk", 1, 7),
        (2, "walk", 0, 6), (3, "leaf", 6, 6)]


def test_callers_and_callees():
    found = answer("report", "--function=wal", input=STACKS)

    assert found["function"] == [{"name": "walk", "class": "native", "self": 1, "total": 7}]
    assert [(row["name"], row["total"]) for row in found["callers"]] == [("main", 7), ("walk", 6)]
    assert [(row["name"], row["total"]) for row in found["callees"]] == [("leaf", 6), ("walk", 6)]
    assert "vfs_read, read" in error("report", "--function=rea", input=STACKS)


def test_hidden_frames_count_towards_their_callers():
    libc = "@/usr/lib/x86_64-linux-gnu/libc.so.6"
    data = pprof(CPU, [(f"start{libc};main;read{libc};vfs_read@[kernel]", [1, 1]),
                       ("main;hook@/usr/lib/app/plugin.so", [2, 2]), ("idle@[kernel]", [4, 4])])

    assert folded("--hide-kernel", "--hide-system", input=data) == {
        "main": 1, "main;hook": 2, "[hidden]": 4}
    assert folded("--hide-kernel", "--focus=vfs", input=data) == {"start;main;read": 1}


def test_the_store_is_read_by_time_and_label(store):
    assert top(store, "--since=2030-03-17 18:03", "--until", START + 240,
               "--match=service_name!=shop") == {"minute3": (60, 60), "main": (0, 60)}
    assert answer("report", "--state-dir", store, "--by=env", "--match=pid=5")["labels"] == [
        {"value": "new", "total": 800}, {"value": "old", "total": 400}]
    assert "it covers 2030-03-17 18:00:00 to" in error("report", store, "--until=2030-01-01")
    assert "--by service_name" in error("report", store, "--match=service_name=shpo")


@pytest.mark.parametrize("first, last", [(0, 10), (0, 600), (100, 450), (590, 9999)])
def test_a_constant_heap_reads_the_same_over_any_range(store, first, last):
    in_use = top(store, "--type=inuse_space", "--since", START + first, "--until", START + last)

    assert in_use["fill"][0] == 100 * MB
    assert in_use["leak"][0] == 100 * min(last, 600)
    assert in_use.get("load", [0])[0] == (7 * MB if first < 60 else 0)


def test_growth_ranks_by_rate_and_not_by_size(store):
    rows = answer("report", store, "--growth")["growth"]

    assert [(row["name"], round(row["per_second"])) for row in rows] == [
        ("leak", 100), ("drip", 10)]
    assert (rows[0]["first"], rows[0]["last"]) == (1000, 60000)


def test_a_range_of_clock_times_may_end_after_now(tmp_path):
    now = int(time.time())
    add_window(tmp_path, 1, first_start=now - 60, cpu=[("main", [1, 10])])
    since, until = (time.strftime("%H:%M", time.gmtime(now + shift)) for shift in (-600, 600))

    assert top(tmp_path, "--since", since, "--until", until) == {"main": (10, 10)}


def test_the_store_does_not_pass_for_the_output_of_a_command_that_failed(store):
    done = subprocess.run([BINARY, "report"], input=b"", capture_output=True, timeout=TIMEOUT,
                          env=clean_environment() | {"SMOLDER_STATE_DIR": str(store)})

    assert b"serve" in done.stdout and b"stdin is empty" in done.stderr


def test_a_damaged_window_costs_only_itself(store):
    add_window(store, 61, cpu=[]).write_bytes(b"SMOLDWIN")
    done = run("report", store, "--type=samples")

    assert b"0000000061" in done.stderr and b"samples: 180 " in done.stdout


def test_read_access_is_enough(unprivileged, open_dir):
    add_window(open_dir, 1, cpu=[("main;_ZN2ns3addEi", [1, 1])])
    (open_dir / "windows").chmod(0o555)

    assert b"ns::add" in unprivileged("report", open_dir).stdout


def test_a_daemon_near_its_limit_merges_older_windows_and_loses_nothing(smolder, burner):
    start = int(time.time()) - 2000
    for number in range(1, 101):
        add_window(smolder.state_dir, number, {"env": "a"}, start, cpu=[("main;old", [1, 1])],
                   memory=[("main;fill", [1, 1, 1, 100 * MB], process("shop"))])
    daemon = smolder.daemon("--store-size=440K", "--frequency=499", "--pid", burner().pid)
    daemon.wait_for_window(103)
    windows = daemon.stop().windows
    functions = top(smolder.state_dir, "--type=samples")

    assert len(windows) < 90 and windows[0].time_nanos == start * SECOND
    assert top(smolder.state_dir, "--match=env=a")["old"][0] == 100
    assert functions["inner"][1] == sum(window.profiles["cpu"].total("samples", within="inner")
                                        for window in windows) > 0
    assert top(smolder.state_dir, "--type=inuse_space", "--until=25m")["fill"][0] == 100 * MB
    assert "old" not in top(smolder.state_dir, "--since=1m")


def test_merge_adds_files_and_changes_their_labels(tmp_path):
    for name, start in (("a", START), ("b", START + 60)):
        (tmp_path / name).write_bytes(pprof(CPU, [
            ("main;work", [1, 10], {"pid": 1, "secret": name * 9, "ns": "x"}),
            ("main;unused", [0, 0])], start))
    run("merge", "a", "b", "--drop-label=sec*,pid", "--rename-label=ns=namespace", "-o", "x.pb.gz",
        cwd=tmp_path)
    merged = pprof_file.read(tmp_path / "x.pb.gz")

    assert [(sample.values["cpu"], sample.labels) for sample in merged.samples] == [
        (20, {"namespace": "x"})]
    assert (merged.time_nanos, merged.duration_nanos) == (START * SECOND, 20 * SECOND)
    assert b"aaaaaaaaa" not in gzip.decompress((tmp_path / "x.pb.gz").read_bytes())


def test_merge_takes_each_process_s_last_heap_and_sums_the_others(tmp_path):
    for name, pid, start, size in (("a", 1, 0, 1), ("b", 1, 60, 20), ("c", 2, 0, 300)):
        (tmp_path / name).write_bytes(pprof(MEMORY, [("f", [1, size, 1, size], {"pid": pid})],
                                            START + start))
    merged = pprof_file.parse(run("merge", "b", "a", "c", cwd=tmp_path).stdout)

    assert (merged.total("alloc_space"), merged.total("inuse_space")) == (321, 320)


def test_merge_splits_by_label_into_files_with_safe_names(tmp_path):
    add_window(tmp_path / "state", 1, memory=[("m", [1, 1, 1, 1], process("a"))], cpu=[
        ("f", [count, count], process(name))
        for count, name in enumerate(["../a", ".._a", "b"], 1)])
    run("merge", "state", "--split-by=service_name", "-o", "x.pb.gz", cwd=tmp_path)

    assert {path.name: pprof_file.read(path).total() for path in tmp_path.glob("*.gz")} == {
        "x.cpu..._a.pb.gz": 1, "x.cpu..._a-2.pb.gz": 2, "x.cpu.b.pb.gz": 3, "x.memory.a.pb.gz": 1}


def test_incompatible_types_are_refused_by_name_and_the_output_is_spared(tmp_path):
    (tmp_path / "cpu").write_bytes(pprof(CPU, []))
    (tmp_path / "heap").write_bytes(pprof(MEMORY, []))
    (tmp_path / "x.pb.gz").write_text("precious")
    line = error("merge", "cpu", "heap", "-o", "x.pb.gz", cwd=tmp_path)

    assert "heap: with cpu" in line and "(samples, cpu) and (alloc_objects" in line
    assert (tmp_path / "x.pb.gz").read_text() == "precious"


def test_a_capture_can_be_written_as_a_flame_graph(smolder, build, tmp_path):
    for name, start in (("x.html", "<!doctype html"), ("x.svg", "<")):
        assert smolder.run("--oneshot", "-o", name, "--", build("chain"), 200).status == 0
        text = (tmp_path / name).read_text()

        assert text.lower().startswith(start) and "middle" in text


@pytest.mark.parametrize("args, remedy", [
    (["report", "--sinse=1m"], "did you mean --since"),
    (["report", "--since=yesterday"], "write one like 10m"),
    (["report", "--since=1h", "--until=2h"], "put the earlier time first"),
    (["report", "--focus=("], "--focus '('"),
    (["report", "--match=shop"], "LABEL=VALUE"),
    (["report", "-o", "x.png"], ".html or .svg"),
    (["report", "--by=pod"], "the input has no labels"),
    (["report", "--growth"], "choose from samples"),
    (["report", "absent.pb.gz"], "absent.pb.gz: cannot open it"),
    (["report", "--tree", "--format=folded"], "cannot share stdout"),
    (["report", "--state-dir=absent"], "no store in absent; start the daemon"),
    (["merge", "--split-by=pid"], "-o x.pb.gz"),
])
def test_a_mistake_gets_its_remedy(args, remedy, tmp_path):
    assert remedy in error(*args, input=STACKS, cwd=tmp_path)
