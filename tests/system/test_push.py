"""smolder push, which sends a range of the store, or files, again."""
from pathlib import Path

import pytest

import window_file
from harness import SECOND
from pyroscope_server import PyroscopeServer

HOUR = 3600 * SECOND


@pytest.fixture
def push(spawn, smolder):
    return lambda *args: spawn(smolder.binary, "push", "--config=", "--state-dir",
                               smolder.state_dir, *args, cwd=smolder.directory).wait()


def sent(server):
    return {(frozenset(each.labels.items()), each.raw_profile) for each in server.accepted}


def test_it_sends_what_the_daemon_sent_and_says_where_it_stopped(smolder, burner, server, push,
                                                                 cleanup):
    daemon = smolder.daemon("--frequency=499", "--pid", burner().pid, "--url", server.url,
                            "--label=env=then")
    daemon.wait_for_window(3)
    windows = daemon.stop().windows
    whole, part = (cleanup.enter_context(PyroscopeServer()) for _ in range(2))
    (smolder.directory / "settings").write_text(f"url = {whole.url}\nlabel = env=now\n")

    assert push("--config=settings", "--since=1h").status == 0
    assert sent(whole) == sent(server) and len(whole.accepted) >= 2

    start, end = windows[1].time_nanos // SECOND, windows[2].time_nanos // SECOND
    in_range = "--url", part.url, "--since", start, "--until", end
    part.fail(401, times=1)
    refused = push(*in_range)
    assert refused.status == 1 and f"give --since {start}" in refused.stderr
    assert push(*in_range, "--label=env=mended").status == 0
    assert {(each.profile.time_nanos, each.labels["env"]) for each in part.accepted} == {
        (windows[1].time_nanos, "mended")}
    assert [window.path for window in window_file.read_all(smolder.state_dir)] == [
        window.path for window in windows]


def test_bad_and_old_files_are_named_and_cost_only_themselves(smolder, build, server, push):
    capture = smolder.capture("--frequency=999", "--", build("chain"), 100)
    (smolder.directory / "stacks.folded").write_text("main;work 3\n")
    old = Path(__file__).parents[1] / "fixtures/format-1.window"
    process = push("--url", server.url, "absent", "stacks.folded", old, capture.paths["cpu"])

    assert process.status == 1
    for complaint in ("absent: No such file", "stacks.folded: a server needs a start time",
                      "raise the server's reject_older_than", "1 sent, 1 too old", "2 failed"):
        assert complaint in process.stderr
    assert sum(each.profile.total("samples") for each in server.accepted) == capture.profile.total(
        "samples")

    server.max_age = 100 * 365 * 24 * HOUR
    assert push("--url", server.url, old).status == 0
    assert server.series("memory", "app")[0].labels["env"] == "prod"


@pytest.mark.parametrize("args, complaint", [
    (["--since=1h"], "give --url"),
    (["--url=http://127.0.0.1:1"], "say what to send"),
    (["--url=http://127.0.0.1:1", "--since=1m", "--until=1h"], "not before --until"),
    (["--url=http://127.0.0.1:1", "--sinse=1m"], "did you mean --since"),
])
def test_a_wrong_command_line_is_refused(unprivileged, args, complaint):
    process = unprivileged("push", "--config=", *args)
    assert process.status == 2 and complaint in process.stderr
