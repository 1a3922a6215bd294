"""The daemon while its state directory is deleted, or its disk is filled."""
import os
import shutil
import signal
import socket
from contextlib import closing, suppress
from pathlib import Path

from faulty_gateway import FaultyGateway
from harness import SECOND, TIMEOUT, need, wait_until
from test_listen import Client

TRADED = 'smolder_losses_total{cause="windows_deleted_disk_full"}'


def number_of(path):
    return int(path.name.split("-")[0])


def test_a_deleted_directory_is_made_again_and_admits_no_second_daemon(smolder, burner):
    target = burner()
    daemon = smolder.daemon("--pid", target.pid, "--listen=0")
    daemon.wait_for_window(1)
    daemon.process.signal(signal.SIGSTOP)
    shutil.rmtree(daemon.state_dir)
    before_it_noticed = smolder.run("--pid", target.pid)
    daemon.process.signal(signal.SIGCONT)
    daemon.process.expect("has been made again")
    afterwards = smolder.run("--pid", target.pid)

    for second in before_it_noticed, afterwards:
        assert second.status == 1 and f"smolder (pid {daemon.process.pid})" in second.stderr
    assert Client(daemon).get("/healthz")[0] == 200
    numbers = [number_of(window.path) for window in daemon.stop().windows]
    assert numbers == list(range(numbers[0], daemon.stats["windows"] + 1))
    assert daemon.stats["windows_dropped"] == 0


def test_a_directory_that_cannot_be_made_again_fails_health_and_the_watchdog(smolder, burner,
                                                                             cleanup, open_dir):
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(f"{open_dir}/notify")
    manager.settimeout(TIMEOUT)
    smolder.state_dir = smolder.directory / "link"
    smolder.state_dir.symlink_to(open_dir)
    daemon = smolder.daemon("--pid", burner().pid, "--listen=0", env={
        "NOTIFY_SOCKET": f"{open_dir}/notify", "WATCHDOG_USEC": "1500000"})
    client = Client(daemon)
    (smolder.directory / "file").touch()
    (smolder.directory / "file").rename(smolder.state_dir)

    while not manager.recv(4096).startswith(b"STATUS=the store is broken"):
        pass
    status, reason = client.get("/healthz")
    assert status == 503 and b"the store is broken" in reason and b"/link" in reason
    dropped = 'smolder_losses_total{cause="windows_dropped"}'
    wait_until(lambda: client.metrics()[dropped] >= 3, "time for several feeds")
    assert client.metrics()["smolder_healthy"] == 0
    smolder.state_dir.unlink()
    assert [manager.recv(4096), manager.recv(4096)] == [b"STATUS=profiling", b"WATCHDOG=1"]
    assert client.get("/healthz")[0] == 200 and daemon.window_paths()


def on_small_disk(smolder, size, *args, seed=None):
    """Returns the daemon, and its state directory as we can reach it."""
    smolder.state_dir.mkdir()
    copy = f'cp -r "{seed}" "$0/windows" && ' if seed else ""
    smolder.prefix = [need("unshare"), "--mount", "sh", "-c",
                      f'mount -t tmpfs -o size={size} none "$0" && {copy}exec "$@"',
                      smolder.state_dir]
    daemon = smolder.daemon("--listen=0", *args)
    return daemon, Path(f"/proc/{daemon.process.pid}/root{smolder.state_dir}")


def test_a_full_disk_trades_history_for_unsent_windows(smolder, burner, server, cleanup):
    gateway = cleanup.enter_context(closing(FaultyGateway(server.port)))
    daemon, state = on_small_disk(smolder, "12k", "--url", gateway.url, "--pid", burner().pid)

    wait_until(lambda: len(list(state.glob("windows/*.window"))) >= 2, "history")
    gateway.refuse_connections()
    daemon.process.expect("sent from memory")
    assert [path.suffix for path in state.glob("windows/0*")] == [".unsent"] * 3
    assert Client(daemon).metrics()[TRADED] >= 2


def test_a_program_that_takes_every_freed_block_gets_only_half_of_the_history(smolder, burner):
    seed, count = smolder.directory / "seed", 6
    seed.mkdir()
    now = int(seed.stat().st_mtime) * SECOND
    for number in range(1, count + 1):
        (seed / f"{number:010}-{now}-{SECOND}.window").write_bytes(bytes(3 * 4096))
    daemon, state = on_small_disk(smolder, f"{count * 12}k", "--pid", burner().pid, seed=seed)
    client = Client(daemon)

    with open(state / "greedy", "wb", buffering=0) as greedy:
        def has_stopped_trading():
            with suppress(OSError):
                greedy.write(bytes(4096))
            return client.metrics()['smolder_losses_total{cause="windows_dropped"}'] >= 2
        wait_until(has_stopped_trading, "the floor")

    left = sorted(state.glob("windows/0*"))
    assert sum(-(-os.path.getsize(path) // 4096) for path in left) >= count * 3 / 2
    metrics = client.metrics()
    assert metrics[TRADED] == count + metrics["smolder_windows_stored_total"] - len(left) > 0
    assert metrics["smolder_store_degraded"] == 1 and client.get("/healthz")[0] == 200
    assert "the disk is full; old windows deleted" in daemon.process.stderr
