"""--listen, and the alert rules that rely on it."""
import base64
import http.client
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pprof_file
from harness import HERE, SECOND, TIMEOUT, need, wait_until

FAST = "--frequency=499"


class Client:
    def __init__(self, daemon):
        host, port = re.search(r"on http://([\d.]+):(\d+)", daemon.process.stderr).groups()
        assert host == "127.0.0.1"
        self.address, self.url = (host, int(port)), f"http://{host}:{port}"

    def get(self, path, **headers):
        connection = http.client.HTTPConnection(*self.address, timeout=TIMEOUT)
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as reply:
            return reply.status, reply.read()

    def send(self, data):
        connection = socket.create_connection(self.address, timeout=TIMEOUT)
        connection.sendall(data)
        return connection

    def status_of(self, data):
        with self.send(data) as connection:
            return int(connection.recv(100).split()[1])

    def metrics(self):
        """By series. Each must follow its own HELP and TYPE, and have a conventional name."""
        values, families = {}, set()
        for block in self.get("/metrics")[1].decode().split("# HELP ")[1:]:
            help_line, type_line, *lines = block.splitlines()
            name = help_line.split()[0]
            kind = "counter" if name.endswith("_total") else "gauge"
            assert type_line == f"# TYPE {name} {kind}" and lines and name not in families
            families.add(name)
            for line in lines:
                assert re.fullmatch(name + r'(\{\w+="[\w.]+"\})? [\d.e+-]+', line), line
                values[line.split()[0]] = float(line.split()[1])
        return values


def test_metrics_agree_with_the_stats_and_cover_the_alert_rules(smolder, burner, server):
    daemon = smolder.daemon(FAST, "--pid", burner().pid, "--listen=0", "--url", server.url)
    client = Client(daemon)
    wait_until(lambda: (now := client.metrics())["smolder_cpu_samples_whole_total"] > 20
               and now["smolder_bpf_walked_samples_total"]
               and now["smolder_profiles_accepted_total"], "samples and a push")
    metrics = client.metrics()
    assert client.get("/healthz") == client.get("/readyz") == (200, b"ok\n")
    assert client.get("/debug/pprof/heap")[0] == 404
    stats = daemon.stop().stats

    assert 20 < metrics["smolder_cpu_samples_whole_total"] <= stats["cpu_samples_whole"]
    assert metrics["smolder_processes"] >= 1 and metrics["smolder_files"] >= 2
    assert metrics["process_resident_memory_bytes"] > 1 << 20
    assert 0 < metrics["smolder_bpf_walked_seconds_total"] <= stats["bpf_walked_ns"] / SECOND
    rules = (HERE.parents[1] / "deploy/alerts.yml").read_text()
    named = set(re.findall(r"\bsmolder_\w+", rules))
    assert len(named) > 5 and named <= {series.split("{")[0] for series in metrics}
    for pattern in "|".join(re.findall(r'cause=~"(.*?)"', rules)).split("|"):
        assert any(re.search(f'cause="{pattern}"', series) for series in metrics), pattern


def test_profiles_are_merged_windows_that_pprof_can_fetch(smolder, burner, spawn, build, tmp_path):
    holder = spawn(build("heap_threads"), 100).expect("ready")
    daemon = smolder.daemon(FAST, "--profile=cpu,memory", "--heap-sample-bytes=1", "--listen=0",
                            "--pid", burner().pid, "--pid", holder.pid)
    client = Client(daemon)
    daemon.wait_for_window(1)
    holder.stdin.write(b"x")
    holder.expect("done")
    pprof = spawn(need("go"), "tool", "pprof", "-top", "-symbolize=none", "-timeout=60",
                  f"{client.url}/debug/pprof/profile?seconds=1",
                  env={"PPROF_TMPDIR": str(tmp_path)})
    cpu = pprof_file.parse(client.get("/debug/pprof/profile?seconds=2")[1])
    wait_until(lambda: pprof_file.parse(client.get("/debug/pprof/heap")[1]).total(
        "inuse_space", within="site_0") == 640, "the blocks in use")
    assert pprof.wait().status == 0 and b"inner" in pprof.stdout, pprof.stderr

    covered = [window.profiles["cpu"] for window in daemon.stop().windows
               if 0 <= window.time_nanos - cpu.time_nanos < cpu.duration_nanos]
    assert cpu.duration_nanos >= 2 * SECOND
    assert cpu.total("samples") == sum(each.total("samples") for each in covered) > 0


def test_bad_slow_and_many_clients_keep_nobody_waiting(smolder, burner, cleanup):
    daemon = smolder.daemon("--pid", burner().pid, "--listen=0", "--interval=30m")
    client = Client(daemon)
    assert client.status_of(b"GET /" + b"x" * 20000) == 414
    assert client.get("/healthz", Padding="x" * 8000)[0] == 200
    for size in (8200, 20000):
        assert client.status_of(b"GET / HTTP/1.0\r\nPadding: " + b"x" * size + b"\r\n\r\n") == 431
    assert client.status_of(b"\xff\xfe / \xfd\r\n\r\n") == 400
    assert client.status_of(b"POST /metrics HTTP/1.0\r\n\r\n") == 405
    with client.send(b"HEAD /healthz HTTP/1.0\r\n\r\n") as connection:
        head, body = connection.makefile("rb").read().split(b"\r\n\r\n")
        assert b"Content-Length: 3" in head and not body
    assert client.get("/")[0] == 404
    assert client.get("/debug/pprof/heap", Host="127.0.0.1.example:80")[0] == 403
    assert client.get("/debug/pprof/profile?seconds=0", Host="localhost:80")[0] == 400
    for seconds in ("0", "601", "-1", "1x", ""):
        assert client.get(f"/debug/pprof/profile?seconds={seconds}")[0] == 400
    assert client.get("/readyz")[0] == (200 if client.metrics()["smolder_windows_total"] else 503)

    descriptors = Path(f"/proc/{daemon.process.pid}/fd")
    before = len(list(descriptors.iterdir()))
    request = b"GET /debug/pprof/profile?seconds=600 HTTP/1.0\r\n\r\n"
    waiting = [cleanup.enter_context(client.send(request)) for _ in range(4)]
    assert client.get("/healthz")[0] == 200
    for _ in range(100):
        cleanup.enter_context(client.send(b"GET /met"))
    assert client.status_of(request) == 429
    with ThreadPoolExecutor(4) as pool:
        assert {status for status, _ in pool.map(client.get, ["/metrics"] * 40)} == {200}
    assert len(list(descriptors.iterdir())) < before + 60
    waiting[0].close()
    wait_until(lambda: not is_answered(cleanup.enter_context(client.send(request)), client),
               "the place of a client that left")
    daemon.stop()


def test_a_request_that_trickles_in_is_cut_off(smolder, burner):
    daemon = smolder.daemon("--pid", burner().pid, "--listen=0")
    with Client(daemon).send(b"GET /metrics HTTP/1.0\r\nPadding: ") as connection:
        with pytest.raises(ConnectionError):
            for _ in range(int(TIMEOUT)):
                time.sleep(1)
                connection.send(b"x")
    daemon.stop()


def test_the_library_is_loaded_only_to_listen(smolder, burner):
    for flags in ([], ["--listen=0"]):
        daemon = smolder.daemon("--pid", burner().pid, *flags)
        maps = Path(f"/proc/{daemon.process.pid}/maps").read_text()
        assert ("libmicrohttpd" in maps) == ("libgnutls" in maps) == bool(flags)
        daemon.stop()


def is_answered(connection, client):
    client.get("/healthz")  # it came later, so the request has been read
    client.get("/healthz")
    connection.setblocking(False)
    try:
        return bool(connection.recv(1))
    except BlockingIOError:
        return False


FETCH = """
import http.client, sys
connection = http.client.HTTPConnection("127.0.0.1", 7070)
connection.request("GET", sys.argv[1], headers={"Authorization": sys.argv[2]})
print(connection.getresponse().status)
"""
LOOPBACK_UP = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
print("up", flush=True)
sys.stdin.read()
"""


def test_beyond_loopback_profiles_need_the_token(smolder, spawn, burner, tmp_path):
    network = spawn(need("unshare"), "--net", sys.executable, "-c", LOOPBACK_UP).expect("up")
    enter = need("nsenter"), f"--net=/proc/{network.pid}/ns/net"
    settings, token = tmp_path / "settings", tmp_path / "token"
    settings.write_text("")
    daemon = spawn(*enter, smolder.binary, "--config", settings, "--pid", burner().pid,
                   "--state-dir", smolder.state_dir, "--cache-dir", smolder.cache_dir,
                   "--interval=1s", "--listen=:7070").expect("windows, kept in")

    def status(path, authorization=""):
        return int(subprocess.check_output([*enter, sys.executable, "-c", FETCH, path,
                                            authorization], timeout=TIMEOUT))

    profile = "/debug/pprof/profile?seconds=1"
    assert status("/metrics") == 200
    assert status(profile) == status("/debug/pprof/heap", "Bearer ") == 403

    token.write_text("open-sesame\n")
    settings.write_text(f"listen-token-file = {token}\n")
    daemon.signal(signal.SIGHUP)
    daemon.expect("reloaded")
    for wrong in ("", "Bearer open-sesam", "Bearer open-sesame2", "open-sesame", "Basic Og=="):
        assert status(profile, wrong) == 401
    assert status("/debug/pprof/heap") == 401 and status("/healthz") == 200
    assert status(profile, "Bearer open-sesame") == 200
    assert status(profile, "Basic " + base64.b64encode(b"me:open-sesame").decode()) == 200
    assert "sesame" not in daemon.stderr


def test_a_bad_address_a_taken_port_and_an_empty_token_are_refused(smolder, burner, server):
    target = burner()
    for flags, status, message in (
            (["--listen=example:80"], 2, "--listen: 'example:80' is not an address"),
            ([f"--listen={server.port}"], 1, "Address already in use; choose another"),
            (["--listen=0", "--listen-token-file=/dev/null"], 1, "has no token")):
        process = smolder.run("--pid", target.pid, *flags)
        assert process.status == status and message in process.stderr
