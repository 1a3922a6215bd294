"""smolder changes and report --timeline, on stores whose truth is known."""
import json
import math
import random
import re

import pytest

from harness import SECOND
from offline import START, add_window, answer, error, run

MIB = 1 << 20
HZ = 99
USUAL = {"parse": 0.3, "render": 0.4, "compress": 0.2, "log": 0.1}  # cores


def noisy(rng, mean):
    """A count of random events."""
    return max(0, round(rng.gauss(mean, math.sqrt(mean))))


def cpu_rows(rng, cores, **labels):
    counts = {name: noisy(rng, share * HZ * 10) for name, share in cores.items()}
    return [(f"main;{name};memcpy@/usr/lib/libc.so.6", [count, count * SECOND // HZ],
             {"service_name": "shop", "comm": "shop"} | labels) for name, count in counts.items()]


def scaled(factor, **more):
    return {name: share * factor * more.get(name, 1) for name, share in USUAL.items()}


def write_store(path, count, cores_at, seed=1, version_at=lambda _: "1.0"):
    rng = random.Random(seed)
    for number in range(count):
        add_window(path, number + 1,
                   cpu=cpu_rows(rng, cores_at(number), service_version=version_at(number)))
    return path


def changes(path, *flags):
    return answer("changes", "--state-dir", path, *flags)["changes"]


def window_of(change):
    return (change["time"] - START) / 10


@pytest.mark.parametrize("is_saturated", [False, True])
def test_a_function_that_gets_30_percent_slower_is_found(tmp_path, is_saturated):
    slower = scaled(1 / 1.09 if is_saturated else 1, parse=1.3)
    write_store(tmp_path, 60, lambda n: slower if n >= 33 else USUAL,
                version_at=lambda n: "1.1" if n >= 33 else "1.0")

    (change,) = changes(tmp_path)

    assert (change["cause"], change["function"]) == ("function_rose", "parse")
    assert abs(window_of(change) - 33) <= 2
    assert [change[side]["service_version"] for side in ("before", "after")] == ["1.0", "1.1"]
    text = run("changes", "--state-dir", tmp_path).stdout.decode()
    assert re.search(r"slower code: parse, 30% -> 3[56]% of the total", text)  # truly 35.8%
    assert "service_version 1.0 -> 1.1" in text


@pytest.mark.parametrize("usual", [USUAL, {"parse": 0.6, "render": 0.3, "log": 0.1}],
                         ids=["one of many", "the largest"])
@pytest.mark.parametrize("factor, cause, otherwise", [(1.6, "function_rose", "less_traffic"),
                                                      (0.5, "function_fell", "more_traffic")])
def test_no_other_function_is_blamed_when_traffic_moves_against_the_code(tmp_path, usual, factor,
                                                                         cause, otherwise):
    """Slower code often serves fewer requests, and faster code more."""
    for step in range(1, 15):
        traffic = factor ** (-step / 15)  # at 15, parse would cost in all what it did before
        after = {name: share * traffic * (factor if name == "parse" else 1)
                 for name, share in usual.items()}

        (change,) = changes(write_store(tmp_path / str(step), 60,
                                        lambda n: after if n >= 30 else usual, step))

        if step <= 12 or change["cause"] != otherwise:
            assert (change["cause"], change["function"]) == (cause, "parse"), step


def test_new_work_that_crowds_out_the_main_function_is_blamed_itself(tmp_path):
    usual = {"serve": 0.9, "encode": 0.05, "log": 0.05}
    crowded = {"serve": 0.8, "encode": 0.35, "log": 0.25}
    write_store(tmp_path, 90, lambda n: crowded if 30 <= n < 60 else usual)

    assert [(it["cause"], it["function"]) for it in changes(tmp_path)] == [
        ("function_rose", "encode"), ("function_fell", "encode")]


def test_steady_background_work_is_not_blamed_when_traffic_moves(tmp_path):
    for seed in range(5):
        path = write_store(tmp_path / str(seed), 90,
                           lambda n: scaled(0.6 if 30 <= n < 60 else 1) | {"collect": 0.4}, seed)

        assert [it["cause"] for it in changes(path)] == ["less_traffic", "more_traffic"]


def test_traffic_is_told_from_code(tmp_path):
    write_store(tmp_path, 90, lambda n: scaled(1.6) if 30 <= n < 60 else USUAL)

    assert [(change["cause"], window_of(change)) for change in changes(tmp_path)] == [
        ("more_traffic", 30), ("less_traffic", 60)]
    assert [it["cause"] for it in changes(tmp_path, "--since", START + 400)] == ["less_traffic"]


def test_a_large_change_is_found_two_windows_after_it_began(tmp_path):
    write_store(tmp_path, 32, lambda n: scaled(1, log=8 if n >= 30 else 1))

    assert [(it["function"], window_of(it)) for it in changes(tmp_path)] == [("log", 30)]


def test_twenty_unchanged_runs_give_no_finding(tmp_path):
    for seed in range(20):
        rng = random.Random(-seed)
        path = write_store(tmp_path / str(seed), 12 + 3 * seed,
                           lambda _: scaled(rng.lognormvariate(0, seed / 50)), seed)
        assert changes(path) == [], seed


def wander(rng, level=[0.0]):
    level[0] = 0.95 * level[0] + rng.gauss(0, 0.08)
    return math.exp(level[0])


@pytest.mark.parametrize("cores_at", [
    lambda n, rng: scaled(1 + 0.6 * math.sin(n / 70)),
    lambda n, rng: scaled(wander(rng)),
    lambda n, rng: scaled(1, compress=12 if rng.random() < 0.02 else 1),
    lambda n, rng: scaled(1, compress=8 if n % 60 < 6 else 1),
], ids=["wave", "wander", "spikes", "scheduled job"])
def test_a_noisy_day_that_is_steady_gives_no_finding(tmp_path, cores_at):
    rng = random.Random(7)

    assert changes(write_store(tmp_path, 500, lambda n: cores_at(n, rng))) == []


def test_a_service_that_starts_and_stops_in_mid_window(tmp_path):
    write_store(tmp_path, 60, lambda n: scaled(0.1 if n in (14, 45) else 15 <= n < 45))

    assert [(it["cause"], window_of(it)) for it in changes(tmp_path)] == [
        ("started", 15), ("stopped", 45)]
    assert changes(tmp_path, "--since", START + 200, "--until", START + 470) == []


def test_a_renamed_function_is_no_change(tmp_path):
    renamed = {"parse2" if name == "parse" else name: share for name, share in USUAL.items()}

    assert changes(write_store(tmp_path, 40, lambda n: renamed if n >= 20 else USUAL)) == []


def test_a_leak_and_a_jump_in_allocation_name_their_functions(tmp_path):
    rng = random.Random(3)
    for n in range(80):
        held = {"cache": 100 * MIB + rng.randrange(MIB),
                "sessions": (10 + 5 * max(0, n - 50)) * MIB}
        taken = {"cache": noisy(rng, 400) * MIB * (3 if n >= 20 else 1),
                 "sessions": noisy(rng, 400) * MIB}
        add_window(tmp_path, n + 1, memory=[
            (f"main;{name};malloc@/usr/lib/libc.so.6", [1, taken[name], 1, held[name]],
             {"service_name": "shop"}) for name in held])

    assert [(it["type"], it["cause"], it["function"], window_of(it))
            for it in changes(tmp_path)] == [
        ("alloc_space", "function_rose", "cache", 20), ("inuse_space", "growing", "sessions", 51)]


def test_names_from_a_program_stay_text(tmp_path):
    rng = random.Random(1)
    for n in range(30):
        add_window(tmp_path, n + 1, cpu=cpu_rows(
            rng, USUAL | {"\x1b[2J": 2 * (n >= 15)}, service_name="a\nb",
            service_version=f"\x07{n // 15}"))

    for args in (["changes"], ["report", "--timeline"]):
        text = run(*args, "--state-dir", tmp_path).stdout.decode()
        assert r"a\x0ab" in text and r"\x071" in text and not {"\x1b", "\x07"} & set(text)


def test_mistakes_name_their_remedy(tmp_path):
    write_store(tmp_path, 3, lambda _: USUAL)

    assert "choose from cpu" in error("changes", "--state-dir", tmp_path, "--type=heat")
    assert "--by service_name" in error("changes", "--state-dir", tmp_path,
                                        "--match=service_name=x")
    assert "it covers 2030-03-17" in error("changes", "--state-dir", tmp_path, "--until", START - 9)
    assert "start the daemon" in error("changes", "--state-dir", tmp_path / "none")
    assert "a longer range" in error("report", "--timeline", "--state-dir", tmp_path,
                                     "--until", START + 5)


def test_the_timeline_has_rates_versions_and_incidents(tmp_path):
    write_store(tmp_path, 40, lambda n: scaled(2 if n >= 20 else 1),
                version_at=lambda n: "2.0" if n >= 20 else "1.0")
    (tmp_path / "incidents/7").mkdir(parents=True)
    (tmp_path / "incidents/7/incident.json").write_text(json.dumps(
        {"time": START + 305, "cause": "SIGSEGV", "labels": {"service_name": "shop"}}))

    steps = answer("report", "--timeline", "--state-dir", tmp_path)["timeline"]
    lines = run("report", "--timeline", "--state-dir", tmp_path).stdout.decode().splitlines()[-20:]

    assert [round(step["per_second"] / SECOND) for step in steps] == [1] * 20 + [2] * 20
    assert {n: step["marks"] for n, step in enumerate(steps) if step["marks"]} == {
        20: ["shop is now version 2.0"], 30: ["incident 7: shop, SIGSEGV"]}
    assert lines[10].startswith("2030-03-17 18:03:20") and lines[10].endswith("version 2.0")
    assert lines[10].count("#") == pytest.approx(2 * lines[9].count("#"), abs=4)


@pytest.mark.timed
def test_a_real_slowdown_is_found_in_the_daemons_digests(smolder, spawn, build):
    program = spawn(build("slowing")).expect("ready")
    daemon = smolder.daemon("--frequency=3999", "--pid", program.pid)
    daemon.wait_for_window(7)
    program.stdin.write(b"\n")
    slowed = len(daemon.window_paths())
    daemon.wait_for_window(slowed + 7)
    windows = daemon.stop().windows

    # Matching another label reads the stacks, and must agree with the digests.
    found = changes(daemon.state_dir)
    assert found == changes(daemon.state_dir, "--match=comm=slowing")
    # Its share of a busy machine can shift as well.
    (change,) = [it for it in found if it["cause"].startswith("function")]
    assert (change["cause"], change["function"]) == ("function_rose", "parses")
    assert change["time"] == pytest.approx(windows[slowed].time_nanos / SECOND, abs=2.1)


@pytest.mark.long
@pytest.mark.parametrize("hz, least_found, least_placed", [(19, 16, 12), (76, 20, 19)])
def test_how_often_a_slower_function_is_found(tmp_path, monkeypatch, hz, least_found, least_placed):
    """docs/performance.md has these counts."""
    monkeypatch.setitem(globals(), "HZ", hz)
    found = []
    for seed in range(20):
        found += changes(write_store(tmp_path / f"slower-{seed}", 120,
                                     lambda n: scaled(1, parse=1.3 if n >= 60 else 1), seed))
        assert changes(write_store(tmp_path / f"same-{seed}", 120, lambda _: USUAL, seed)) == []
    placed = sum(abs(window_of(change) - 60) <= 2 for change in found)
    print(f"{hz} samples a second: found {len(found)}, within two windows {placed}")

    assert {(it["cause"], it["function"]) for it in found} == {("function_rose", "parse")}
    assert len(found) >= least_found and placed >= least_placed
