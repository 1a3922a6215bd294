"""--depth and --min-count."""
import gzip

from offline import CPU, answer, folded, pprof, run
from pprof_file import RawProfile


def test_depth_keeps_the_frames_nearest_the_leaf():
    data = b"main;load;grow;malloc 3\nmain;save;grow;malloc 4\nmain 1\n"

    assert folded("--depth=2", input=data) == {"grow;malloc": 7, "main": 1}
    assert folded("--depth=2", "--focus=save", input=data) == {"grow;malloc": 4}


def test_depth_counts_inlined_frames():
    profile = RawProfile.FromString(gzip.decompress(pprof(CPU, [("main;load;grow", [1, 1])])))
    profile.location[0].line.add(function_id=profile.location[1].line[0].function_id)
    del profile.sample[0].location_id[1]

    assert [folded(f"--depth={depth}", input=profile.SerializeToString()) for depth in (1, 2, 3)
            ] == [{"grow": 1}, {"load;grow": 1}, {"main;load;grow": 1}]


def test_min_count_goes_by_a_stacks_sum_over_labels_lines_and_cut_callers():
    data = pprof([("calls", "count")], [
        ("a;grow@/bin/app@v.c:1", [6], {"pid": 1}), ("a;grow@/bin/app@v.c:2", [4], {"pid": 2}),
        ("a;copy", [5]), ("b;copy", [5]), ("rare", [9])])

    assert folded("--min-count=10", input=data) == {"a;grow": 10}
    assert folded("--min-count=10", "--depth=1", input=data) == {"grow": 10, "copy": 10}


def test_a_stack_that_crosses_the_minimum_is_compared_whole(tmp_path):
    (tmp_path / "old").write_text("main;load 999\nmain;rare 1\n")
    (tmp_path / "new").write_text("main;load 1001\nmain;rare 500\n")
    args = "diff", "old", "new", "--min-count=1000", "--counts=exact"

    assert [(row["stack"], row["before"], row["after"])
            for row in answer(*args, cwd=tmp_path)["stacks"]] == [(["main", "load"], 999, 1001)]
    run(*args, "--fail-above=1%", cwd=tmp_path)
