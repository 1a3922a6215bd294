"""smolder diff."""
import random

import pytest

from offline import CPU, MEMORY, START, add_window, answer, error, pprof, python_service, run


@pytest.fixture
def files(tmp_path):
    """Writes the two sides, each as bytes or as a dict of folded stacks."""
    def write(*sides):
        for name, side in zip(("before", "after"), sides):
            (tmp_path / name).write_bytes(side if isinstance(side, bytes) else "".join(
                f"{stack} {count}\n" for stack, count in side.items()).encode())
        return tmp_path / "before", tmp_path / "after"
    return write


def stacks(*args):
    return {";".join(row["stack"]): (row["status"], row["change"], *(
        [";".join(row["was"])] if "was" in row else [])) for row in answer("diff", *args)["stacks"]}


def test_what_grew_shrank_appeared_and_vanished(files):
    paths = files({"main;up": 100, "main;down": 500, "main;old": 300, "main;flat": 1000, "main": 9},
                  {"main;up": 400, "main;down": 100, "main;fresh": 200, "main;flat": 1020,
                   "main": 9})
    functions = answer("diff", *paths)["functions"]

    assert [(row["name"], row["status"], row["self_change"], row["within_noise"])
            for row in functions] == [
        ("down", "shrank", -400, False), ("up", "grew", 300, False),
        ("old", "vanished", -300, False), ("fresh", "appeared", 200, False),
        ("flat", "grew", 20, True), ("main", "shrank", 0, True)]
    assert b"~grew" in run("diff", *paths).stdout


def test_offsets_addresses_suffixes_and_mangling_are_no_change(files):
    before = ["main+0x10;f.isra.0;g.part.1.constprop.2", "main;0x7f0011223344;h.cold",
              "main;_ZN2ns3addEi", "main;a::b::h0123456789abcdef", "main;k.llvm.123+12"]
    after = ["main+0x24;f;g", "main;0x7e9988776655;h [clone .cold]", "main;ns::add",
             "main;a::b::hfedcba9876543210", "main;k"]

    assert stacks(*files(dict.fromkeys(before, 100), dict.fromkeys(after, 100))) == {}
    assert len(stacks(*files({"m;a.clone": 99, "m;a": 9}, {"m;a.clone": 9, "m;a": 99}))) == 2


@pytest.mark.parametrize("old, new", [
    ("main;serve;parse;scan", "main;serve;decode;scan"),
    ("main;parse_v1", "main;parse_v2"),
    ("main;serve;helper;scan", "main;serve;scan"),
    ("main;serve;scan", "main;serve;helper;scan"),
    ("main;serve;helper", "main;serve"),
    ("main;serve;other;scan", "main;serve;scan"),
])
def test_a_renamed_or_inlined_stack_shows_its_net_change(files, old, new):
    paths = files({old: 1000, "main;other": 500}, {new: 1300, "main;other": 500})

    assert stacks(*paths) == {new: ("grew", 300, old)}
    run("diff", *paths, "--fail-above=25%")
    run("diff", *paths, "--fail-above=15%", status=1)


def test_work_that_was_added_or_removed_is_not_paired_away(files):
    assert stacks(*files({"main;serve": 100, "main;serve;audit": 900, "main;cron": 100},
                         {"main;serve": 110, "main;cron": 90, "main;cron;backup": 700})) == {
        "main;serve;audit": ("vanished", -900), "main;cron;backup": ("appeared", 700),
        "main;serve": ("grew", 10), "main;cron": ("shrank", -10)}


def functions(*args, table="functions", **options):
    return {row["name"]: (row["status"], row["total_change"], *filter(None, [row.get("was")]))
            for row in answer("diff", *args, **options)[table]}


def bpftrace(counts):
    return "".join("@n[\n" + "".join(f"    {name}+4\n" for name in stack.split(";")[::-1])
                   + f"]: {count}\n" for stack, count in counts.items()).encode()


def test_exact_counts_have_no_noise(files):
    paths = files(*(bpftrace({"main;parse;malloc": count}) for count in (100_000, 101_000)))

    assert b"~" not in run("diff", *paths, "--fail-above=0.5%", status=1).stdout
    assert b"~grew" in run("diff", *paths, "--fail-above=0.5%", "--counts=sampled").stdout
    paths = files({"main": 100_000}, {"main": 101_000})
    run("diff", *paths, "--fail-above=0.5%")
    run("diff", *paths, "--fail-above=0.5%", "--counts=exact", status=1)


@pytest.mark.parametrize("event, status", [("syscalls:sys_enter_read", 1), ("cpu-clock:u", 0)])
def test_a_tracepoint_is_exact_and_a_clock_is_not(files, event, status):
    sample = f"app 1 1.0: {event}:\n\t1234 read+0x1 (/bin/app)\n\n".encode()

    run("diff", *files(sample * 100, sample * 105), "--fail-above=2%", status=status)


@pytest.mark.parametrize("before, after", [
    ({"main;parse;buffer_new;malloc": 3000}, {"main;record_metric;cache_insert;malloc": 30000}),
    ({"main;parse;buffer_new;malloc": 3000}, {"main;record_metric;cache_insert;malloc": 3000}),
    ({"main;buffer_new;malloc": 3000}, {"main;cache_insert;malloc": 3100}),
    ({"main;cache_get": 3000}, {"main;cache_put": 3100}),
    ({"main;shop::Orders::load": 3000}, {"main;shop::Orders::save": 3100}),
    ({"main;parse_v1": 3000}, {"main;parse_v2": 30000}),
    ({"main;parse_v1": 3000}, {"main;parse_v2": 3000, "main;parse_v3": 3000}),
])
def test_nothing_is_paired_without_evidence(files, before, after):
    assert stacks(*files(bpftrace(before), bpftrace(after))) == {
        **{stack: ("vanished", -count) for stack, count in before.items()},
        **{stack: ("appeared", count) for stack, count in after.items()}}


def test_a_stack_that_splits_passes_the_gate_and_its_functions_keep_their_values(files):
    whole, parts = "main;parse;grab;malloc", ["main;parse;head;grab;malloc",
                                              "main;parse;body;grab;malloc"]
    paths = files(bpftrace({whole: 4000}), bpftrace(dict.fromkeys(parts, 2000)))

    assert functions(*paths, "--fail-above=0.5%") == dict.fromkeys(["head", "body"],
                                                                   ("appeared", 2000))
    assert stacks(*paths) == dict.fromkeys(parts, ("same", 0, whole))
    assert stacks(*paths, "--no-pairing", "--fail-above=0.5%") == {
        whole: ("vanished", -4000), **dict.fromkeys(parts, ("appeared", 2000))}
    (row,) = answer("diff", *paths[::-1], "--fail-above=0.5%")["stacks"]
    assert [";".join(each) for each in (row["was"], *row["also_was"])] == parts


def test_every_pairing_is_shown_and_can_be_turned_off(files):
    paths = files({"main;parse_v1;scan_v1": 1000, "main;serve": 5000},
                  {"main;parse_v2;scan_v2": 1100, "main;serve": 1000, "main;serve;helper": 4000})
    text = run("diff", *paths, "--fail-above=5%").stdout.decode()

    assert functions(*paths)["parse_v2"] == ("grew", 100, "parse_v1")
    for pairing in ("scan_v2 was: scan_v1", "was: main > parse_v1 > scan_v1", "was: main > serve"):
        assert pairing in text
    assert b"was" not in run("diff", *paths, "--no-pairing", "--fail-above=5%", status=1).stdout


def test_a_failed_gate_names_what_explains_the_growth_and_no_mere_caller(files):
    chain = ";".join(f"caller{n}" for n in range(49))
    spread = [f"{chain};batch;step{n}" for n in range(50)]
    paths = files(*(bpftrace({f"{chain};hot": hot, f"{chain};fill;malloc": fill,
                              **dict.fromkeys(spread, step)})
                    for hot, fill, step in ((1000, 1000, 100), (3000, 2000, 120))))

    assert list(functions(*paths, "--fail-above=10%", table="over_limit", status=1)) == [
        "hot", "malloc", "fill", "batch"]
    assert b"caller7\n" not in run("diff", *paths, "--limit=0").stdout


def test_a_new_function_with_many_callers_fails_the_gate(files):
    callers = {f"main;f{n}": 1000 for n in range(20)}
    paths = files(callers | {"main;other": 20000},
                  callers | {"main;other": 2000} | {f"{each};audit": 900 for each in callers})

    assert list(functions(*paths, "--fail-above=10%", table="over_limit", status=1)) == ["audit"]


def test_namesakes_are_compared_apart_and_across_checkouts(files):
    before = python_service("/ci/1/shop")

    assert stacks(*files(before, python_service("/home/me/shop-2")), "--no-pairing") == {}
    paths = files(before, python_service("/ci/2/shop", orders=8, users=90))
    assert functions(*paths, "--frames=auto") == {"handle (users.py)": ("grew", 82 * 10**9),
                                                  "handle (orders.py)": ("shrank", -82 * 10**9)}
    assert list(functions(*paths, "--fail-above=10%", table="over_limit", status=1)) == [
        "handle (users.py)"]
    assert "dumps" in functions(*paths)
    assert b"dumps" not in run("diff", *paths).stdout


@pytest.mark.parametrize("old, new", [
    ("f@/tmp/app.old", "f@/tmp/app.new"), ("f@/a/app", "f@/b/app@/src/f.c:3"),
    ("f@/a/app@/1/a/x.c:1;f@/a/app@/1/b/x.c:1", "f@/b/app@/2/a/x.c:7;f@/b/app@/2/b/x.c:7"),
    ("JS:~serve /ci/1/app.js:3:14@[jit]", "JS:*serve /ci/2/app.js:9:14@[jit]"),
    ("[libz.so+0x11a0]@/l/libz.so#aa", "[libz.so+0x240]@/l/libz.so#bb"),
    ("[libz.so.1.2+0x11a0]@/l/libz.so.1.2#aa", "[libz.so.1.3+0x11a0]@/l/libz.so.1.3#bb"),
])
def test_a_function_is_the_same_in_another_build(files, old, new):
    paths = files(*(pprof(CPU, [(stack, [1000, 1000])]) for stack in (old, new)))

    assert stacks(*paths, "--no-pairing") == {}


def test_unnamed_functions_of_one_build_are_compared_by_their_start(files):
    paths = files(*(pprof(CPU, [(f"[libz.so+{start:#x}]@/l/libz.so#aa", [1000, 1000])])
                    for start in (0x11a0, 0x11f0)))

    assert stacks(*paths) == {"[libz.so+0x11a0]": ("vanished", -1000),
                              "[libz.so+0x11f0]": ("appeared", 1000)}


def test_normalizing_scales_flows_by_duration_and_never_what_is_in_use(files):
    paths = files(pprof(MEMORY, [("f", [1, 100, 1, 500])], seconds=10),
                  pprof(MEMORY, [("f", [3, 300, 1, 500])], seconds=30))

    assert stacks(*paths, "--type=alloc_space") == {"f": ("grew", 200)}
    assert b"--normalize" in run("diff", *paths, "--type=alloc_space").stdout
    assert stacks(*paths, "--type=alloc_space", "--normalize") == {}
    assert stacks(*paths, "--type=inuse_space", "--normalize") == {}


def test_sampling_noise_never_fails_the_gate_and_a_regression_does(files):
    chance, names = random.Random(1), [f"main;f{i}" for i in range(8)]

    def sample(count, weights):
        drawn = chance.choices(names, weights, k=count)
        return pprof(CPU, [(name, [1, 10**7]) for name in drawn], period=10**7)

    for count in (20, 50, 200, 1000) * 5:
        run("diff", *files(sample(count, [1] * 8), sample(count, [1] * 8)), "--fail-above=10%")
    paths = files(sample(1000, [1] * 8), sample(1250, [3] + [1] * 7))
    failed = answer("diff", *paths, "--fail-above=10%", status=1)["over_limit"]

    assert [row["name"] for row in failed] == ["f0"]


def test_a_gate_that_sees_nothing_says_so(files):
    paths = files({"main;a": 1000}, {"main;a": 9000})

    assert b"cannot fail" in run("diff", *paths, "--fail-above=10%", "--focus=typo").stderr
    assert b"cannot fail" not in run("diff", *paths, "--fail-above=900%").stderr


@pytest.mark.timed
def test_two_runs_of_unchanged_code_pass(smolder, build):
    paths = [smolder.capture("--frequency=499", "--", build("shares"), 500).paths["cpu"]
             for _ in range(2)]

    run("diff", *paths, "--fail-above=10%")


def test_two_ranges_or_two_selectors_come_from_the_store(tmp_path):
    for number in range(1, 7):
        add_window(tmp_path, number, cpu=[("main;serve", [number, 100 * number], {"v": "1"}),
                                          ("main;serve", [1, 1000], {"v": "2"})])
    halves = f"{START}..{START + 30}", f"{START + 30}.."

    assert stacks(*halves, "--state-dir", tmp_path) == {"main;serve": ("grew", 900)}
    assert stacks("v=1", "v=2", tmp_path) == {"main;serve": ("grew", 3900)}
    assert stacks(f"{halves[0]},v=1", f"{halves[1]},v=2", tmp_path) == {
        "main;serve": ("grew", 2400)}


def test_normalizing_compares_versions_over_the_time_that_each_ran(tmp_path):
    for number, version in enumerate("1111-1122", 1):
        add_window(tmp_path, number, cpu=[("main;serve", [600, 600], {"v": version})])
    found = answer("diff", "v=1", "v=2", tmp_path, "--normalize")

    assert (found["before"]["seconds"], found["after"]["seconds"]) == (70, 20)
    assert found["after"]["start"] == START + 70
    assert found["scale"] == pytest.approx(2 / 7)


def test_normalizing_by_totals_does_not_cancel_the_change_in_focus(files):
    paths = files(b"main;a 1000\nmain;b 3000\n", b"main;a 4000\nmain;b 4000\n")

    assert stacks(*paths, "--normalize", "--focus=^a$") == {"main;a": ("grew", 2000)}


def test_errors_exit_with_2(files, tmp_path):
    paths = files(pprof(CPU, []), pprof(MEMORY, []))

    assert "(samples, cpu) and (alloc_objects" in error("diff", *paths, "--fail-above=10%")
    assert "after: absent: cannot open it" in error("diff", paths[0], "absent")
    assert "like 10%" in error("diff", *paths, "--fail-above=0.1")
    assert "BEFORE and AFTER" in error("diff", paths[0])
