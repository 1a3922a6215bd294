"""Delivery while the server, the network, the disk and the daemon itself fail."""
import gzip
import random
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import window_file
from faulty_gateway import HANG, LOSE_REPLY, RESET, FaultyGateway, Reply
from harness import SECOND, need, wait_until
from otlp_server import OtlpServer

FAST = "--frequency=499"
HOUR = 3600 * SECOND


@pytest.fixture
def gateway(server, cleanup):
    return cleanup.enter_context(closing(FaultyGateway(server.port)))


@pytest.fixture
def services(burner, build, tmp_path):
    """Starts a busy process of each name, and returns the flags that select them."""
    def start(*names):
        return [f"--pid={burner(shutil.copy(build('chain'), tmp_path / name)).pid}"
                for name in names]
    return start


def stored_totals(windows):
    totals = Counter()
    for window in windows:
        for sample in window.profiles["cpu"].samples:
            totals[window.time_nanos, sample.labels["service_name"]] += sample.values["samples"]
    return totals


def pushed_totals(server, windows):
    """The pieces of a split profile carry later times within their window."""
    totals = Counter()
    for push in server.series():
        start = max(w.time_nanos for w in windows if w.time_nanos <= push.profile.time_nanos)
        totals[start, push.labels["service_name"]] += push.profile.total("samples")
    return totals


def unsent(daemon):
    return [path for path in daemon.window_paths() if path.suffix == ".unsent"]


def wait_until_caught_up(daemon):
    waiting = unsent(daemon)
    wait_until(lambda: not any(path.exists() for path in waiting), "the backlog to be sent")


def anonymous_kib(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1])


def test_every_closed_window_arrives_whole_after_every_kind_of_fault(smolder, services, server,
                                                                     gateway, tmp_path):
    token = tmp_path / "token"
    token.write_text("old")
    args = (FAST, *services("shop", "cart"), "--url", gateway.url, "--bearer-token-file", token,
            "--backlog-rate=10")
    daemon = smolder.daemon(*args)

    def wait_for_more(items):
        count = len(items)
        wait_until(lambda: len(items) > count, "another request")

    server.wait_for(lambda: len(server.accepted) >= 4)
    kib_before = anonymous_kib(daemon)

    gateway.refuse_connections()
    daemon.process.expect("keeping profiles to try again")
    for fault in (RESET, HANG, Reply(429, {"Retry-After": "1"}), Reply(500), LOSE_REPLY):
        gateway.recover()
        wait_for_more(server.accepted)
        gateway.fault = fault
        wait_until(lambda: fault in gateway.faults, fault)
    gateway.recover()
    wait_for_more(server.accepted)
    gateway.fault = lambda request: request.headers["Authorization"] != "Bearer new" and Reply(401)
    wait_until(lambda: Reply(401) in gateway.faults, "a 401")
    token.write_text("new")
    wait_until_caught_up(daemon)
    assert anonymous_kib(daemon) < kib_before + 2048

    seed = random.randrange(1 << 32)
    print("seed", seed)
    chance = random.Random(seed)
    gateway.fault = lambda request: chance.choice([None, None, HANG, LOSE_REPLY, Reply(500)])
    for _ in range(4):
        time.sleep(chance.uniform(0, 1.5))
        daemon.process.signal(signal.SIGKILL)
        daemon.process.wait()
        daemon = smolder.daemon(*args)
    gateway.recover()
    wait_until_caught_up(daemon)
    windows = daemon.stop().windows

    assert not server.refused and not unsent(daemon)
    assert [int(w.path.name.split("-")[0]) for w in windows] == list(range(1, len(windows) + 1))
    assert pushed_totals(server, windows) == stored_totals(windows)


@pytest.mark.timed
def test_a_poisoned_profile_and_a_slow_reply_hold_up_nothing_else(smolder, services, server,
                                                                  gateway):
    gateway.fault = lambda request: (b"poisoned" in request.body and Reply(500)
                                     or b"sluggish" in request.body and HANG)
    daemon = smolder.daemon(FAST, *services("poisoned", "sluggish", "sound"), "--url", gateway.url)
    # Sooner than a request times out.
    server.wait_for(lambda: len(server.series(service_name="sound")) >= 3, timeout=14)
    assert HANG in gateway.faults and Reply(500) in gateway.faults
    gateway.recover()
    wait_until(lambda: server.series(service_name="sluggish"), "the slow one")
    wait_until_caught_up(daemon)
    windows = daemon.stop().windows

    assert pushed_totals(server, windows) == stored_totals(windows)


def test_a_profile_refused_for_size_arrives_in_pieces(smolder, spawn, server, gateway):
    sizes = []

    def refuse_the_first_three(request):
        sizes.append(len(request.body))
        return len(sizes) <= 3 and Reply(413)

    gateway.fault = refuse_the_first_three
    target = spawn(need("xz"), "-T1", "-cf", "/dev/urandom", stdout=subprocess.DEVNULL)
    daemon = smolder.daemon("--frequency=1999", "--interval=30m", "--pid", target.pid, "--url",
                            gateway.url)
    target.await_cpu(0.3)
    windows = daemon.stop().windows

    assert daemon.stats["profiles_split"] == 3 and not server.refused
    assert pushed_totals(server, windows) == stored_totals(windows)


@pytest.mark.parametrize("reply", [
    Reply(200, {"Content-Type": "application/json"}, b'{"login": "required"}'),
    Reply(400, body=b"blocked by policy"), Reply(413)], ids=["login", "400", "413"])
def test_a_gateway_that_lets_nothing_through_costs_nothing(smolder, services, server, gateway,
                                                           reply):
    gateway.fault = reply
    daemon = smolder.daemon(FAST, *services("shop", "cart"), "--url", gateway.url)
    daemon.process.expect(f"keeping profiles to try again: push to {gateway.url}: HTTP")
    daemon.wait_for_window(2)
    gateway.recover()
    server.wait_for(lambda: server.accepted)
    windows = daemon.stop().windows

    assert daemon.stats["profiles_refused"] == 0
    assert pushed_totals(server, windows) == stored_totals(windows)


def test_a_profile_that_is_alone_in_its_window_is_dropped_once_others_pass(smolder, services,
                                                                           server, gateway):
    refused = []

    def refuse_only_the_first(request):
        refused.extend([] if refused else [request.body])
        return request.body in refused and Reply(400, body=b"bad label")

    gateway.fault = refuse_only_the_first
    daemon = smolder.daemon(FAST, *services("shop"), "--url", gateway.url)
    daemon.process.expect("a profile was refused, and stays in the store")

    assert server.accepted
    assert daemon.stop().stats["profiles_refused"] == 1 and not unsent(daemon)


def test_the_reason_for_a_refusal_is_shown_however_long_the_labels(smolder, services, gateway):
    labels = ", ".join(f'k{n}="{"v" * 2000}"' for n in range(20))
    body = f"profile series '{{{labels}, service_name=\"shop\"}}' has 31 label names; limit 30"
    gateway.fault = Reply(400, body=body.encode())
    smolder.daemon(FAST, *services("shop"), "--url", gateway.url).process.expect(
        "profile series '{service_name=\"shop\"...}' has 31 label names; limit 30")


def test_otlp_repeats_no_profile_that_got_a_400_or_a_500(smolder, burner, build, tmp_path, cleanup):
    server = cleanup.enter_context(OtlpServer())
    gateway = cleanup.enter_context(closing(FaultyGateway(server.port)))
    failed = []

    def fail_two_services(request):
        plain = gzip.decompress(request.body)
        status = 400 if b"/invalid" in plain else 500 if b"/poisoned" in plain else None
        failed.extend([plain] if status else [])
        return status and Reply(status)

    gateway.fault = fail_two_services
    targets = [burner(shutil.copy(build("chain"), tmp_path / name))
               for name in ("invalid", "poisoned", "sound")]
    daemon = smolder.daemon(FAST, "--interval=30m", *(f"--pid={each.pid}" for each in targets),
                            "--url", gateway.url, "--protocol=otlp")
    started_at = {each: each.cpu_seconds for each in targets}
    wait_until(lambda: all(each.cpu_seconds > at + 0.1 for each, at in started_at.items()), "work")
    daemon.stop()

    assert len(failed) == daemon.stats["profiles_refused"] == 2 and len(server.accepted) == 1
    assert not unsent(daemon)


def test_a_damaged_window_costs_only_itself(smolder, services, server, gateway):
    args = FAST, *services("shop"), "--url", gateway.url
    gateway.refuse_connections()
    daemon = smolder.daemon(*args)
    daemon.wait_for_window(2)
    damaged = daemon.stop().windows[1].path
    damaged.write_bytes(damaged.read_bytes()[:-9])
    gateway.recover()
    daemon = smolder.daemon(*args).process
    daemon.signal(signal.SIGTERM)

    assert f"{damaged.name}: the checksum is wrong" in daemon.wait().stderr
    damaged.with_suffix(".window").unlink()
    windows = window_file.read_all(smolder.state_dir)
    assert pushed_totals(server, windows) == stored_totals(windows)


@pytest.mark.parametrize("mount, reason", [("ro", "Read-only"), ("nr_inodes=1", "No space")])
def test_a_bad_disk_at_start_degrades_to_memory_until_it_recovers(smolder, spawn, services, server,
                                                                  mount, reason):
    state = smolder.state_dir
    state.mkdir()
    daemon = spawn(need("unshare"), "--mount", "sh", "-c",
                   f'mount -t tmpfs -o {mount} none "$0" && exec "$@"', state, smolder.binary,
                   "--config=", "--cache-dir", smolder.cache_dir, "--state-dir", state, FAST,
                   "--interval=1s", "--url", server.url, *services("shop"))
    daemon.expect("sent from memory")
    server.wait_for(lambda: server.accepted)
    assert reason in daemon.stderr

    if mount == "ro":
        assert spawn(need("nsenter"), "--mount", "--target", daemon.pid, "mount", "-o",
                     "remount,rw", state).wait().status == 0
        daemon.expect("the disk is taking windows again")
        assert list(Path(f"/proc/{daemon.pid}/root{state}/windows").iterdir())


def test_a_window_that_the_server_calls_too_old_stays_in_the_store(smolder, services, server,
                                                                   gateway):
    too_old = Reply(400, body=b"profile is outside of ingestion window (profile timestamp: "
                    b"2030-01-01 06:59:00 +0000 UTC, the ingestion window starts at 2030-01-01 "
                    b"07:00:00 +0000 UTC and ends at 2030-01-01 08:10:00 +0000 UTC)")
    gateway.fault = lambda request: too_old not in gateway.faults and too_old
    daemon = smolder.daemon(FAST, *services("shop"), "--url", gateway.url)
    daemon.process.expect("too old for the server")
    server.wait_for(lambda: server.accepted)
    windows = daemon.stop().windows
    stored = stored_totals(windows)

    assert daemon.stats["windows_given_up"] == 1 and not unsent(daemon)
    del stored[min(stored)]
    assert pushed_totals(server, windows) == stored


def test_the_server_decides_what_is_too_old_and_is_asked_only_once(smolder, services, server):
    server.max_age = 3 * HOUR
    args = FAST, *services("shop")
    daemon = smolder.daemon(*args)
    daemon.wait_for_window(2)
    window = daemon.stop().windows[1]
    shutil.rmtree(smolder.state_dir / "windows")
    times = [window.time_nanos - hours * HOUR for hours in (6, 5, 4, 2)]
    for number, time_nanos in enumerate(times, 1):
        window_file.write_unsent(smolder.state_dir, number, window, time_nanos)
    daemon = smolder.daemon(*args, "--url", server.url, "--upload-requests=1")
    server.wait_for(lambda: times[-1] in {push.profile.time_nanos for push in server.accepted})

    assert daemon.stop().stats["windows_given_up"] == 3 and len(server.refused) == 1
