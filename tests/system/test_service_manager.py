"""What the daemon tells a service manager, and the credentials that it takes from one."""
import os
import signal
import socket

import pytest

import harness


@pytest.fixture
def manager(cleanup):
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    listener.settimeout(harness.TIMEOUT)
    return listener


def next_news(manager):
    while (message := manager.recv(4096).decode()) == "WATCHDOG=1":
        pass
    return message


@pytest.mark.parametrize("abstract", [False, True])
def test_it_reports_each_state_and_feeds_the_watchdog(smolder, manager, open_dir, abstract):
    address, settings = f"{open_dir}/notify", smolder.directory / "settings"
    manager.bind("\0" * abstract + address)
    settings.touch()
    # No window closes here, so the watchdog must wake the loop by itself.
    process = smolder.daemon("--pid", os.getpid(), "--interval=30m", "--config", settings, env={
        "NOTIFY_SOCKET": "@" * abstract + address, "WATCHDOG_USEC": "30000"}).process

    assert next_news(manager) == "READY=1\nSTATUS=profiling"
    assert {manager.recv(4096) for _ in range(20)} == {b"WATCHDOG=1"}
    settings.write_text("frequency = fast\n")
    process.signal(signal.SIGHUP)
    assert next_news(manager).startswith("RELOADING=1\nMONOTONIC_USEC=")
    assert next_news(manager).startswith(f"READY=1\nSTATUS={settings}:1: frequency")
    process.signal(signal.SIGTERM)
    assert next_news(manager) == "STOPPING=1"


def test_a_manager_that_is_gone_stops_nothing(smolder):
    daemon = smolder.daemon("--pid", os.getpid(), env={"NOTIFY_SOCKET": f"{smolder.directory}/no"})

    assert daemon.stop().windows and "cannot notify systemd" in daemon.process.stderr


@pytest.mark.parametrize("settings, token", [("", "credential"), ("bearer-token-file=own", "own")])
def test_a_credential_is_used_unless_a_file_is_named(smolder, burner, server, settings, token):
    (smolder.directory / "smolder.bearer-token").write_text("credential\n")
    (smolder.directory / "own").write_text("own\n")
    (smolder.directory / "settings").write_text(settings)
    smolder.capture("--pid", burner().pid, "--duration=200ms", "--url", server.url,
                    "--config=settings", env={"CREDENTIALS_DIRECTORY": str(smolder.directory)})

    assert {push.headers["authorization"] for push in server.series()} == {f"Bearer {token}"}
