"""SIGHUP, and the forms of the log."""
import json
import os
import signal
from collections import Counter

import pytest

import window_file
from harness import SECOND, check_accounts, period_ns, wait_until
from parca_server import ParcaServer
from pyroscope_server import PyroscopeServer


@pytest.fixture
def settings(tmp_path):
    return tmp_path / "settings"


@pytest.mark.timed
def test_a_reload_changes_the_server_labels_and_rates_and_loses_no_window(smolder, burner, server,
                                                                          settings, cleanup):
    second = cleanup.enter_context(PyroscopeServer())
    settings.write_text(f"url = {server.url}\nlabel = env=old\nfrequency = 100\n")
    target = burner()
    daemon = smolder.daemon("--config", settings, "--pid", target.pid)
    cpu_before = target.cpu_seconds
    server.wait_for(lambda: server.accepted)
    settings.write_text(f"url = {second.url}\nlabel = env=new\nfrequency = 1000\nunwinder = fp\n")
    os.killpg(daemon.process.pid, signal.SIGHUP)  # its helpers get it too
    second.wait_for(lambda: sum(push.profile.period == period_ns(1000)
                                for push in second.accepted) >= 2)
    cpu_ns = (target.cpu_seconds - cpu_before) * SECOND
    windows = daemon.stop().windows

    assert "old values until a restart: unwinder\n" in daemon.process.stderr
    for earlier, later in zip(windows, windows[1:]):
        assert earlier.time_nanos + earlier.duration_nanos == later.time_nanos
    assert (windows[0].labels, windows[-1].labels) == ({"env": "old"}, {"env": "new"})
    stored = [window.profiles["cpu"] for window in windows]
    check_accounts(daemon.stats, stored)
    assert ({push.profile.time_nanos for push in server.accepted + second.accepted}
            == {profile.time_nanos for profile in stored if profile.samples})
    assert all(profile.total("cpu") <= 1.1 * profile.duration_nanos + SECOND / 10
               for profile in stored)
    assert sum(profile.total("cpu") for profile in stored) > 0.75 * cpu_ns


def test_a_reload_to_another_protocol_and_token_sends_what_was_kept(smolder, burner, server,
                                                                    settings, cleanup, tmp_path):
    second = cleanup.enter_context(ParcaServer())
    server.authorization = second.authorization = "Bearer right"
    for token in ("right", "wrong"):
        (tmp_path / token).write_text(token)
    settings.write_text(f"url = {server.url}\nbearer-token-file = {tmp_path}/wrong\n")
    daemon = smolder.daemon("--config", settings, "--frequency=499", "--pid", burner().pid)
    daemon.process.expect("HTTP 401")
    settings.write_text(f"url = {second.url}\nbearer-token-file = {tmp_path}/right\n"
                        "protocol = parca\n")
    daemon.process.signal(signal.SIGHUP)
    second.wait_for(lambda: second.accepted)
    stored = [window.profiles["cpu"] for window in daemon.stop().windows]

    assert not server.accepted and not second.refused
    pushed = Counter()
    for push in second.accepted:
        pushed[push.profile.time_nanos] += push.profile.total("samples")
    assert pushed == {each.time_nanos: each.total("samples") for each in stored if each.samples}


def test_a_bad_file_keeps_the_old_settings_and_a_good_one_then_applies(smolder, burner, settings):
    settings.write_text("label = env=old\ninterval = 1s\n")
    process = smolder.start("--config", settings, "--pid", burner().pid).expect("windows, kept in")
    settings.write_text("label = env=new\nfrequency = fast\n")
    process.signal(signal.SIGHUP)
    process.expect(f"keeping the old settings: {settings}:2: frequency: 'fast' is not")
    count = len(list(smolder.state_dir.glob("windows/[0-9]*")))
    wait_until(lambda: len(list(smolder.state_dir.glob("windows/[0-9]*"))) > count, "a window")

    settings.write_text("label = env=old\ninterval = 2s\nlog-format = json\n")
    process.signal(signal.SIGHUP)
    process.expect('"msg":"reloaded the settings"')
    wait_until(lambda: any(window.duration_nanos == 2 * SECOND
                           for window in window_file.read_all(smolder.state_dir)), "2 s windows")
    process.signal(signal.SIGTERM)
    assert process.wait().status == 0
    assert {window.labels["env"] for window in window_file.read_all(smolder.state_dir)} == {"old"}


def test_text_in_a_json_log_stays_text(smolder):
    process = smolder.run("--log-format=json", "--cgroup", b'/a"\\\n\x1b[2J\xff\xc3\xa9')

    (event,) = map(json.loads, process.stderr.splitlines())
    assert event.keys() == {"time", "level", "msg"} and event["level"] == "error"
    assert 'a"\\\\x0a\\x1b[2J\\xffé' in event["msg"]
