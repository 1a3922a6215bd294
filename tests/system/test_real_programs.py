"""The distribution's own programs: stripped, optimised and built without frame pointers."""
import random
from pathlib import Path

import pytest

import elf_layout
import stacks
from harness import need

# A program's entry point, and the dynamic loader's, make their calls within this many bytes.
ENTRY_CODE_SIZE = 64

SQL = """create table t as with recursive n(i) as (select 1 union all select i + 1 from n
         limit 400000) select i, hex(randomblob(8)) as h from n; create index by_h on t(h);
         select count(distinct substr(h, 1, 5)) from t;"""
PERL = r"""my %h; $h{"k$_"} = $_ =~ s/(\d)/<$1>/gr for 1 .. 150000; my @s = sort values %h;"""
PYTHON = """
import json, re, time, zlib
while time.process_time() < 1:
    text = json.dumps([{"n": n, "s": str(n) * 3} for n in range(2000)])
    sorted(json.loads(text), key=repr), re.findall("[0-9]+", text), zlib.compress(text.encode())
"""
CXX = """
#include <algorithm>
#include <map>
#include <string>
#include <vector>
std::map<std::string, int> count(std::vector<std::string> words)
{
    std::map<std::string, int> counts;
    std::sort(words.begin(), words.end());
    for (auto &word : words)
        counts[word]++;
    return counts;
}
"""


def write_words(path, count):
    chooser = random.Random(1)
    words = [chooser.randbytes(4).hex() for _ in range(5000)]
    path.write_text(" ".join(chooser.choices(words, k=count)))


def starts_at_an_entry_point(sample):
    frames = stacks.user_frames(sample)
    if not frames or not frames[0].mapping or not frames[0].mapping.filename.startswith("/"):
        return False
    entry = elf_layout.entry_offset(frames[0].mapping.filename)
    return entry is not None and 0 <= frames[0].address - entry < ENTRY_CODE_SIZE


def reaches_its_root(sample):
    """Within exit and exec, once the memory has gone, the kernel's stack is all that there is."""
    if not stacks.user_frames(sample):
        return any(name == "do_exit" or "sys_execve" in name for name in sample.names)
    return starts_at_an_entry_point(sample)


def assert_whole(profile):
    broken = [sample for sample in profile.samples if not reaches_its_root(sample)]
    worst = stacks.tally(broken, lambda sample: ";".join(sample.names)).most_common(10)
    assert profile.total("samples") >= 150
    assert stacks.count(broken) <= 0.01 * profile.total("samples"), worst


@pytest.mark.parametrize("tool, args, known_frame", [
    ("xz", ["-T1", "-k", "words"], "lzma_code"),
    ("sqlite3", [":memory:", SQL], "sqlite3_step"),
    ("perl", ["-e", PERL], "perl_run"),
    ("python3", ["-c", PYTHON], "<module>"),
    ("g++", ["-O2", "-c", "count.cc"], "main"),
], ids=["xz", "sqlite3", "perl", "python3", "g++"])
def test_stacks_are_whole_from_the_start_with_a_cold_cache(smolder, tool, args, known_frame):
    write_words(smolder.directory / "words", 250_000)
    (smolder.directory / "count.cc").write_text(CXX)
    smolder.forget_indexes()
    capture = smolder.capture("--frequency=999", "--", need(tool), *args)

    assert_whole(capture.profile)
    assert stacks.share(capture.profile, lambda sample: known_frame in sample.names) > 0.5
    assert capture.stats["cpu_samples"] == capture.stats["cpu_samples_taken"]
    claimed = capture.stats["cpu_samples_whole"] / capture.stats["cpu_samples"]
    assert claimed == pytest.approx(stacks.share(capture.profile, reaches_its_root), abs=0.005)


def test_processes_that_live_for_milliseconds_have_whole_stacks_and_names(smolder):
    script = 'for i in $(seq 40); do "$0" -e \'$x += $_ for 1 .. 400000\'; done'
    smolder.forget_indexes()
    profile = smolder.capture("--frequency=1999", "--", "sh", "-c", script, need("perl")).profile

    in_perl = [sample for sample in profile.samples if sample.labels["comm"] == "perl"
               and not sample.frames[0].is_kernel]
    named = [sample for sample in in_perl if "perl_run" in sample.names]
    assert len({sample.labels["pid"] for sample in named}) == 40
    assert stacks.count(filter(starts_at_an_entry_point, in_perl)) >= 0.99 * stacks.count(in_perl)


def test_a_steady_workload_is_walked_in_the_kernel(smolder, spawn):
    program = "print('ready', flush=True)" + PYTHON.replace("< 1:", "< 300:")
    target = spawn(need("python3"), "-c", program).expect("ready")
    capture = smolder.capture("--frequency=999", "--duration=4s", "--pid", target.pid)

    assert_whole(capture.profile)
    assert capture.stats["cpu_samples_walked_in_kernel"] >= 0.95 * capture.stats["cpu_samples"]
    assert Path(capture.profile.mappings[0].filename) == Path(need("python3")).resolve()


def test_stacks_stay_whole_when_the_unwind_tables_do_not_fit(smolder):
    (smolder.directory / "count.cc").write_text(CXX)
    capture = smolder.capture("--frequency=999", "--unwind-table-size=64KiB", "--", need("g++"),
                              "-O2", "-c", "count.cc")

    assert capture.stats["unwind_table_loads"] > 0
    assert_whole(capture.profile)
